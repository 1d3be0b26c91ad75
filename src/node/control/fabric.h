/* The node's side of the fabric. A card that the controller's orders name is never the node's own: the policy
 * does not see it, and the controller publishes it. core/fabric/protocol.h has what the two say. */
#pragma once

#include "node/cards/card_reconciler.h"

/* Sets the node's `hands_off` if the last daemon may have stopped in the middle of a detach. */
struct node_fabric *node_fabric_new(struct node *node);
/* Takes NULL. */
void node_fabric_free(struct node_fabric *fabric);

/* Before the first review: lets discovery begin once that detach is known to be over. */
void node_fabric_resume(struct node *node);
/* First in a review: takes the orders, and sets the wanted plan of each card that they concern. */
void node_fabric_decide(struct node *node);
/* Whether that has decided for this card. */
bool node_fabric_manages(const struct card_state *state);
/* Whether the node can reach any card of the fabric. */
bool node_fabric_has_orders(const struct node *node);

/* Last in a review: sets the node's `hands_off`, and gives the text of its reports, or NULL for none. */
char *node_fabric_report(struct node *node);
