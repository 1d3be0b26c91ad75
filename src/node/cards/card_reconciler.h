/* Brings one card's hardware to what the ledger says.
 *
 * In a pass, the reconciler reads the card and then tries each step that is due (core/ledger/steps.h) once.
 * While any step is left it makes more passes, with backoff. Each card has its own, so a hung card holds up
 * no other. */
#pragma once

#include "node/state/card_state.h"

struct card_reconciler {
    bool busy;            /* a pass is running */
    bool again;           /* another has been asked for, and could not start yet */
    struct error failure; /* the last of this pass, or of the pass before while none is running */

    struct step step; /* under way */
    bool step_noted;  /* its intent changed the record */
    strings tried;    /* the steps of this pass */
    struct timer *retry;
};

/* Adds a card to the node, with its reconciler. Takes over `record`. */
struct card_state *card_add(struct node_state *node, struct card_record *record);
/* Frees both. Not while a pass is running, unless the daemon is stopping. */
void card_remove(struct card_state *state);

/* Starts a pass, or asks for another after the one that is running. */
void card_reconcile(struct card_state *state);
/* Writes the record. A failure is logged, and becomes the reconciler's `failure`. */
int card_save(struct card_state *state);
/* Closes the card's offers until it can be read again. */
void card_mark_unreadable(struct card_state *state, const char *why);
/* Raises an event if the card's NVLink state has changed for the worse since the last call. */
void card_report_nvlink(struct card_state *state);
/* Allows switching MIG mode again, once the block on it has expired and the card is idle. */
void card_expire_mode_block(struct card_state *state);
