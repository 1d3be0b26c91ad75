/* What the node daemon knows of one card: its record in the ledger, its offers, and the config that it should
 * have. node/cards/card_reconciler.h acts on it. */
#pragma once

#include "core/dra/device.h"
#include "core/ledger/steps.h"
#include "node/state/node_state.h"

/* After this many failed attempts in a row to switch MIG mode, the card is used in the mode that it has. */
#define MODE_ATTEMPTS 6

/* A change of the card's config, which node/cards/config_rollout.h carries out. */
struct rollout {
    struct card_config wanted;
    bool decided;        /* `wanted` has been set */
    unsigned closed_at;  /* the revision that closed the offers that will change, or 0 */
    int64_t quiet_since; /* since when that has been published and no claim has held them, or 0 */
    strings notes;       /* what card_config_adapt last had to drop */

    /* A MIG layout that the node's label names is rolled back if it cannot be made, and retried later. */
    char *layout;
    bool narrowed; /* the card cannot have that layout at all */
    struct card_config *fallback;
    unsigned attempts;
    int64_t retry_at;
};

struct card_state {
    struct node_state *node;
    struct card_record record;
    struct sharing_state sharing_state;
    struct offers offers; /* of the config in force. They point into the card's profiles */
    char *offers_inputs;  /* the foreign slices that they were made for; NULL if they must be made again */
    int64_t withdraw_at;  /* when the exact shares that nothing needs are to go, or 0 */
    struct rollout rollout;
    bool had_no_record; /* this daemon found the card without a stored record */
    bool restoring;     /* gpucarve is being uninstalled, and puts the card back as it found it */
    bool gone;          /* discovery no longer lists the card */
    bool drained;       /* the admin wants no new work on it */
    enum nvlink_state reported_nvlink;

    /* A process that holds the card open can keep its MIG mode from changing. */
    unsigned mode_failures;     /* in a row */
    int64_t mode_blocked_until; /* or 0 */

    struct card_reconciler *reconciler;
    unsigned readings;      /* how often the card has been read */
    unsigned passes;        /* how many passes of the reconciler have ended */
    unsigned failed_passes; /* in a row */
};

void card_state_free(struct card_state *state);
/* Writes the card's record. */
int card_state_save(const struct card_state *state, struct error *err);

/* NULL if there is none. */
struct card_state *node_find_card(const struct node_state *node, const char *uuid);
/* The cards that have offers. It is valid until the event loop next runs. */
struct catalog node_catalog(const struct node_state *node);
void catalog_clear(struct catalog *catalog);

struct card_history *card_state_history(const struct card_state *state);
/* What is known about switching the card's MIG mode. */
enum reset card_reset_status(const struct card_state *state);
/* Whether so many passes have failed that the next is not likely to do better. */
bool card_is_stuck(const struct card_state *state);
bool card_has_grants(const struct card_state *state);
/* Whether Fabric Manager has yet to register the card, so that CUDA could not start on it. */
bool card_waits_for_nvlink(const struct card_state *state);
/* Whether the wanted config differs from the one in force. */
bool card_config_is_changing(const struct card_state *state);
