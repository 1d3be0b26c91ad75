/* Works out which of a card's offers are held by grants, and which are closed and why. */
#pragma once

#include "node/state/card_state.h"

/* Brings the card's offers up to date with its config, its hardware and the ledger. */
void offer_status_update(struct card_state *state);

struct place place_of_offer(const struct offer *offer);
/* Whether the offer will be the same under the wanted config. */
bool offer_survives_rollout(const struct card_state *state, const struct offer *offer);
/* Whether an offer is untouched by any fault of its card. */
bool offer_is_healthy(const struct card_state *state, const struct offer *offer);
