/* Serving pods through the kubelet's device plugin API, for clusters without DRA. */
#pragma once

#include "node/daemon.h"

int plugin_front_new(struct node *node, struct front **out, struct error *err);
