/* The node's side of the fabric of attachable cards. A card that the controller's orders name is never the
 * node's own: the policy does not see it, and the controller publishes it. core/fabric/protocol.h defines the
 * orders and the reports. */
#pragma once

#include "node/control/node_object.h"
#include "node/state/card_state.h"

/* Keeps NVML closed if the last daemon may have stopped in the middle of a detach. */
struct node_fabric *node_fabric_new(struct node_state *node, const struct node_object *object);
/* Takes NULL. */
void node_fabric_free(struct node_fabric *fabric);

/* Before the first reconcile. Returns true, once, when that detach is known to be over and discovery can
 * begin. */
bool node_fabric_resume(struct node_fabric *fabric);
/* Early in a reconcile: reads the orders, and sets the wanted config of each card that they name. */
void node_fabric_decide(struct node_fabric *fabric);
/* Whether the fabric, and not the policy, decides this card's config. */
bool node_fabric_manages(const struct node_fabric *fabric, const struct card_state *state);
/* Whether any card of the fabric can be attached to this node. */
bool node_fabric_has_orders(const struct node_fabric *fabric);

/* Late in a reconcile: closes or reopens NVML for a detach. Returns the text of the node's reports, or NULL
 * for none. */
char *node_fabric_report(struct node_fabric *fabric);
