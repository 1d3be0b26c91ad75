/* Computes the room that a node publishes on its devices. Claims select on it, so that the scheduler refuses
 * a request that cannot fit without first trying every combination. */
#pragma once

#include "core/fit/node.h"

/* The attribute cardsWithRoom: how many cards have a free offer that could serve a request for several pieces
 * together with `offer`. */
unsigned fit_cards_with_room(const struct fit_node *node, const struct offer *offer);

/* The attribute piecesWithRoom: how many more of that resource name the node could hold at once. */
unsigned fit_pieces_with_room(const struct fit_node *node, const char *resource_name);

/* The attribute leftoverGiB, such as "40,10": what a pod's other containers would still find if it took every
 * free whole card of that resource name. It lists the largest free piece of each other card. */
char *fit_leftover_gib(const struct fit_node *node, const char *resource_name);
