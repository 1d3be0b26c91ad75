/* Serving pods through the kubelet's device plugin API, for clusters without DRA. */
#pragma once

#include "node/daemon.h"

int plugin_driver_new(struct node *node, struct kubelet_api **out, struct error *err);
