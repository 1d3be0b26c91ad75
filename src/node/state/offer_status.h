/* Which of a card's offers are held, and which are closed and why. */
#pragma once

#include "node/cards/card_reconciler.h"

/* Brings the steward's offers up to date with its plan, its card and the ledger. */
void closures_update(struct steward *steward);

struct place place_of_offer(const struct offer *offer);
/* Whether the offer will be the same under the plan that is wanted. */
bool offer_outlasts_change(const struct steward *steward, const struct offer *offer, bool changing);
bool steward_is_changing(const struct steward *steward);
/* Whether an offer is untouched by any fault of its card. */
bool offer_is_healthy(const struct steward *steward, const struct offer *offer);
