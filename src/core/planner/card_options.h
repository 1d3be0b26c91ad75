/* The pieces of one card that could serve a request for a single piece now. */
#pragma once

#include "core/fit/pod.h"

/* Calls `visit` for each that a claim could name. `offer` may be an exact share with no name, which is valid
 * only during the call. It stops when `visit` returns true, and then returns true too. */
bool card_options_visit(const struct fit_card *card, const struct offer_filter *filter,
                        bool (*visit)(const struct offer *offer, void *context), void *context);

/* The part of the card that one of its offers takes, from 0 to 1. */
double offer_card_part(const struct fit_card *card, const struct offer *offer);
/* The part of the card that no claim holds, from 0 to 1. A card whose offers are all closed has none. */
double card_free_part(const struct fit_card *card);
