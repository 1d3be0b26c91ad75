/* Watches the claims that order exact shares from this node, and keeps the node's list of orders.
 * core/api/plan.h has the protocol. */
#pragma once

#include "node/state/node_state.h"

struct order_watch *order_watch_new(struct node_state *node);
/* Takes NULL. */
void order_watch_free(struct order_watch *watch);

/* Call it in a reconcile. The watch runs only while some card can have exact shares. */
void order_watch_update(struct order_watch *watch);
