/* Serving pods through DRA. */
#pragma once

#include "node/daemon.h"

int dra_driver_new(struct node *node, struct kubelet_api **out, struct error *err);
