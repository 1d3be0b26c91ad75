/* Which cards of a node are joined by NVLink. */
#pragma once

#include "core/card/card.h"

/* Whether any link is known to be up. */
bool links_any(const struct card_links *links);
/* Fills `links` from `earlier` if it has none. A card in MIG mode reports all its links as down. */
void links_remember(struct card_links *links, const struct card_links *earlier);

/* The lowest number among the `count` cards that `card`, which is one of them, reaches over NVLink, its own
 * included. Below zero if it reaches no other. */
int64_t links_group(const struct card *card, const struct card *const *cards, size_t count);
