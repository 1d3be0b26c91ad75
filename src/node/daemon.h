/* `gpucarve node`, the node daemon. daemon.c only builds its parts. Calls go down this list, and only
 * triggers and callbacks go up:
 *
 *   reconcile               the node-wide pass, which decides each card's config and offers
 *   dra/, device_plugin/    publish the offers, and answer the kubelet
 *   metrics/                the HTTP endpoint
 *   control/                what steers the node: its Node object, the policy, drains, fabric orders, pods'
 * use cards/                  discovery, prepare, and the reconciler that makes a card match the ledger
 *   state/                  the data, and its files */
#pragma once

#include "node/state/env.h"

/* Serves until SIGTERM or SIGINT. */
int node_run(const struct node_options *options, struct error *err);
