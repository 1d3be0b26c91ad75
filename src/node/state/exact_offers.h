/* Keeps the exact shares among a card's offers in step with the node's orders and grants. */
#pragma once

#include "node/state/card_state.h"

/* False for a card of the fabric, since the controller publishes its offers. */
bool card_takes_share_orders(const struct card_state *state);

/* Adds new shares at once. One that is no longer needed goes when the next is added, or after a while, so
 * that it seldom costs a write of its own. Triggers a reconcile if the offers have changed. */
void exact_offers_update(struct card_state *state);
