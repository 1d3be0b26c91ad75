/* Follows the planner's reservation of devices on this node. core/api/reservation.h has the protocol. */
#pragma once

#include "node/control/node_object.h"
#include "node/state/node_state.h"

/* Sets the node's `reserved` devices, and asks for a reconcile when they expire. */
void reservation_update(struct node_state *node, const struct node_object *object);
