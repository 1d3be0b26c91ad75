/* The DRA driver: registers with the kubelet, and ties together the modules of this folder. */
#pragma once

#include "node/cards/prepare.h"
#include "node/control/fabric.h"
#include "node/control/kubelet_api.h"

/* `*out` is set even on failure, and the caller frees it. */
int dra_driver_new(struct node_state *node, struct preparer *preparer, const struct node_object *object,
                   const struct node_fabric *fabric, struct kubelet_api **out, struct error *err);
