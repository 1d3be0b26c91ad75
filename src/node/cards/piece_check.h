/* Decides whether a prepare can hand a piece to its pod, has to wait for the card, or has failed. */
#pragma once

#include "node/cards/card_reconciler.h"

enum outcome {
    OUTCOME_FAILED = -1,
    OUTCOME_WAITING,
    OUTCOME_DONE,
};

/* A card's counters at the moment that the ledger changed. Only later readings and passes reflect the
 * change. */
struct card_mark {
    char *card; /* its UUID */
    unsigned readings, passes;
};

typedef VEC(struct card_mark) card_marks;

/* Marks each card of the grant. */
card_marks card_marks_of(const struct node_state *node, const struct grant *grant);
void card_marks_clear(card_marks *marks);

/* Unless the piece is ready, `err` says why not, and its code is an `enum refusal`. `new_grant` says that no
 * pod has used the grant yet. A whole card that cannot leave MIG mode is replaced, in the grant, by its
 * full-card slice. */
enum outcome piece_check(struct node_state *node, struct grant *grant, struct piece *piece,
                         const card_marks *marks, bool new_grant, struct error *err);
