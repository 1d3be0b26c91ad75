/* Serves pods through the kubelet's device plugin API, for clusters without DRA.
 *
 * Allocate only adds a grant to the ledger, because a failure there fails the pod for good. The wait for the
 * hardware happens in PreStartContainer, which the kubelet retries, and also calls after a reboot. */
#pragma once

#include "node/cards/prepare.h"
#include "node/control/kubelet_api.h"

struct kubelet_api *plugin_driver_new(struct node_state *node, struct preparer *preparer);
