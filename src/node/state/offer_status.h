/* Which of a card's offers are held, and which are closed and why. */
#pragma once

#include "node/cards/card_reconciler.h"

/* Brings the steward's offers up to date with its plan, its card and the ledger. */
void offer_status_update(struct card_state *state);

struct place place_of_offer(const struct offer *offer);
/* Whether the offer will be the same under the plan that is wanted. */
bool offer_survives_rollout(const struct card_state *state, const struct offer *offer, bool changing);
bool card_config_is_changing(const struct card_state *state);
/* Whether an offer is untouched by any fault of its card. */
bool offer_is_healthy(const struct card_state *state, const struct offer *offer);
