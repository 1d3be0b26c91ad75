/* Works out the steps that bring a card's hardware to what the ledger says. Prepare, unprepare, start-up and
 * retry all come down to this. */
#pragma once

#include "core/card/action.h"
#include "core/ledger/ledger.h"

enum step_kind {
    STEP_ACT,
    STEP_START_MPS,
    STEP_STOP_MPS,
};

struct step {
    enum step_kind kind;
    struct action action;
    char *device; /* of an MPS daemon */
    struct cap cap;
    char *text; /* such as "create 3g.40gb at 4"; equal steps have equal text */
};

typedef VEC(struct step) steps;

/* The state of sharing that NVML cannot report, and only the process that set it up knows. */
struct sharing_state {
    strings answering; /* the MPS daemons that have answered */
    bool interval_set;
    enum interval interval;
};

struct step_inputs {
    const struct card_record *record; /* with the card as it is now */
    const struct sharing_state *sharing_state;
    enum reset reset;
    VEC(const struct piece *) pieces; /* all that are granted on the card for work */
    bool restoring;                   /* put the card back in the modes in which it was found */
    bool ledger_incomplete;           /* the ledger may lack grants, so nothing is to be undone */
};

/* Every step that is due and could be taken now, in the best order. None means that the card is as it should
 * be, or that something not ours is in the way. */
steps steps_due(const struct step_inputs *inputs);
void step_clear(struct step *step);
void steps_clear(steps *list);

/* Each of the next four updates the record, and returns whether that changed it. */

/* Notes a step before it is taken, so that a crash cannot leave an unrecorded change on the card. */
bool step_record_intent(const struct step *step, struct card_record *record);
/* Takes that note back after the step has failed and the card has been read again. */
bool step_retract_intent(const struct step *step, struct card_record *record);
/* Notes that the step succeeded. */
bool step_done(const struct step *step, struct card_record *record, struct sharing_state *sharing_state);
/* Forgets the changes that the card no longer shows. */
bool record_prune(struct card_record *record);

/* Whether a container could use the piece now, with no setting left over from the last pod. */
bool piece_is_ready(const struct piece *piece, const struct card_record *record,
                    const struct sharing_state *sharing_state);
/* Whether MIG mode must be tried once before it is known which slices the card can give. */
bool needs_mig_trial(const struct card_record *record, enum reset reset);
/* Whether the card shows none of the changes that gpucarve has made to it. */
bool record_is_restored(const struct card_record *record);
/* Those changes in words, such as "MIG mode is on". */
strings record_changes(const struct card_record *record);
