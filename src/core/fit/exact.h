/* Whether a card has room for an exact share (core/offer/exact_share.h) that serves a request. */
#pragma once

#include "core/fit/filter.h"
#include "core/fit/node.h"

/* `out` gets the share, with no name. It may be closed. */
bool fit_exact_share(const struct fit_card *card, const struct offer_filter *filter, struct offer *out);
