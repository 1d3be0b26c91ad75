/* A steward looks after one card. In a pass it reads the card and then takes each step that is due, once.
 * While any step is left it makes more passes, ever less often. Stewards never wait for each other. */
#pragma once

#include "core/ledger/steps.h"
#include "node/daemon.h"

/* A change of plan, which the review keeps. */
struct rollout {
    struct card_config wanted;
    bool decided;        /* `wanted` has been set */
    unsigned closed_at;  /* the review that closed what is in the way, or 0 */
    int64_t quiet_since; /* since when that has been published, and held by no one; or 0 */
    strings notes;       /* what card_config_adapt last had to say */

    /* A layout that the node's label names is undone if it cannot be made, and tried again later. */
    char *layout;
    bool narrowed; /* the card cannot be given that layout at all */
    struct card_config *fallback;
    unsigned attempts;
    int64_t retry_at;
};

struct card_state {
    struct node *node;
    struct card_record record;
    struct sharing_state sharing_state;
    struct offers offers; /* of the plan in force. They point into the card's profiles */
    char *offers_inputs;  /* the slices of others that they take account of; NULL if they must be made anew */
    struct rollout rollout;
    bool gone;    /* discovery no longer lists the card */
    bool drained; /* the admin wants no new work on it */
    enum nvlink_state reported_nvlink;

    /* Something that holds the card can keep its MIG mode from changing. It is then used as it is. */
    unsigned mode_failures;     /* in a row */
    int64_t mode_blocked_until; /* or 0 */

    bool busy, again;
    struct step step;       /* under way */
    bool step_noted;        /* it was news to the record */
    strings tried;          /* in this pass */
    struct error failure;   /* the last of this pass, or of the pass before while none has begun */
    unsigned readings;      /* counts how often the card has been read */
    unsigned passes;        /* counts those that have ended */
    unsigned failed_passes; /* in a row */
    struct timer *retry;
};

/* Takes over `record`. */
struct card_state *card_reconciler_add(struct node *node, struct card_record *record);
/* Not while it is busy, unless the node is closing down. */
void card_reconciler_remove(struct card_state *state);

/* Starts a pass, or another after this one. */
void card_reconcile(struct card_state *state);
/* Notes that the card cannot be read. */
void card_mark_unreadable(struct card_state *state, const char *why);
/* Raises an event if the card's NVLink state has changed for the worse since the last call. */
void card_report_nvlink(struct card_state *state);
bool card_waits_for_nvlink(const struct card_state *state);
/* Writes the record. On failure it is logged, and is the steward's `failure`. */
int card_state_save(struct card_state *state);

struct card_history *card_state_history(const struct card_state *state);
enum reset card_reset_status(const struct card_state *state);
/* Ends a block on the MIG mode once it is old and the card is idle. */
void card_expire_mode_block(struct card_state *state);
/* Whether so many passes have failed that the next is not likely to do better. */
bool card_is_stuck(const struct card_state *state);
/* Whether any grant has a piece of the card. */
bool card_has_grants(const struct card_state *state);
