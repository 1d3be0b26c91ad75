/* Changing a card's plan without taking an offer from under a claim: close what would change, wait until the
 * cluster knows and no one holds it, let that settle, and only then put the new plan in force. */
#pragma once

#include "node/cards/card_reconciler.h"

/* Long enough for a claim that the scheduler allocated just before the offers closed to be prepared. */
#define SETTLE_MS 2000

/* Takes over `plan`, the policy's, and makes of it the one that is wanted. `layout` is the node's label if
 * that sets the card's layout, else NULL. */
void rollout_set_wanted(struct card_state *state, struct card_config *config, const char *layout);
/* Goes as far as it can now, and asks for a review when there may be more to do. */
void rollout_advance(struct card_state *state);

/* Whether the card is as the wanted plan says. */
bool rollout_is_done(const struct card_state *state);
/* Whether the label's layout could not be made, and is undone for now. */
bool rollout_has_failed(const struct card_state *state);
