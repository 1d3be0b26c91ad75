/* The ledger: a node's grants, and what gpucarve has done to each card. All of it is stored. */
#pragma once

#include "core/offer/card_config.h"

/* A card, or a slice of it. */
struct place {
    bool sliced;
    unsigned profile_id, start;
};

typedef VEC(struct place) places;

struct place place_of_slice(const struct slice *slice);
bool place_equal(const struct place *a, const struct place *b);
bool places_contain(const places *list, const struct place *place);
/* Whether two places on `card` have memory in common. */
bool places_overlap(const struct card *card, const struct place *a, const struct place *b);
/* The UUID by which CUDA knows it, or NULL while the card is not cut that way. */
const char *place_uuid(const struct card *card, const struct place *place);

enum role {
    ROLE_WORK,
    ROLE_MONITOR,    /* sees cards, and takes nothing from them */
    ROLE_MANAGEMENT, /* may also make and destroy slices */
};

/* Limits under MPS. Zero means none. */
struct cap {
    uint64_t memory_mib;
    unsigned compute_percent;
};

struct piece {
    char *request; /* in the claim */
    char *offer;
    enum role role;
    char *card; /* its UUID; NULL for a role over all cards */
    struct place place;
    bool foreign; /* its slice was made by others */

    enum sharing sharing;
    struct cap cap;        /* its memory is set without MPS too, to all that is usable */
    struct cap daemon_cap; /* which no client of its MPS daemon can raise */
    enum interval interval;
};

/* "card", "mig", "mps" or "time-slicing". */
const char *piece_isolation(const struct piece *piece);

struct pod_name {
    char *name, *uid;
};

/* The offers that are prepared for one claim. */
struct grant {
    char *uid, *namespace, *name;
    char *group;
    VEC(struct pod_name) pods; /* those that had reserved the claim when it was last read */
    VEC(struct piece) pieces;
};

extern const struct field grant_fields[];
void grant_clear(struct grant *grant);
/* Its pieces, in words. */
char *grant_describe(const struct grant *grant);
/* Whether the piece's cap is a size for all of a container's processes together, as for an MPS share or a
 * group. A claim that sets up MPS on its own card or slice has NVIDIA's meaning, a limit for each process. */
bool piece_has_size(const struct grant *grant, const struct piece *piece);
bool grant_uses_card(const struct grant *grant, const char *uuid);

/* A card's state until the next reboot. Each change to the card is noted here before it is made. */
struct card_record {
    /* As last seen, so that its offers stand while it cannot be read, or an old driver hides its profiles. */
    struct card card;
    struct card_config config; /* in force */

    places cuts;     /* the slices that are ours to destroy */
    strings daemons; /* the UUIDs for which an MPS daemon may run */
    bool made_mig;   /* gpucarve switched MIG mode on */
    bool made_exclusive;
    bool interval_changed;
    bool found_mig;       /* MIG mode was on before gpucarve first switched it off */
    bool found_exclusive; /* the compute mode was exclusive before gpucarve made it the default */
};

extern const struct field card_record_fields[];
bool record_owns(const struct card_record *record, const struct place *place);

enum reset {
    RESET_UNTRIED,
    RESET_WORKS,
    RESET_REFUSED,
    RESET_DOUBTED, /* never stored: switching MIG mode failed repeatedly a while ago, on any architecture */
};

struct fault {
    unsigned xid;
    struct place place;
    uint64_t since; /* Unix time */
    char *boot_id;
    bool confirmed; /* the driver has shown it too, so it will also show the recovery */
};

/* The part of a card's record that seldom changes, kept on disk in case the run directory is lost. */
struct card_backup {
    char *boot_id;      /* of the boot that it describes; NULL if there is no backup */
    places foreign;     /* the slices that others made */
    places layout_cuts; /* the slices of a fixed layout that gpucarve made */
    bool made_mig, found_mig, found_exclusive;
};

extern const struct field card_backup_fields[];
struct card_backup card_backup_make(const struct card_record *record, const char *boot_id);
/* Fills in a record that was made from nothing but the card. After a reboot, only the MIG mode of a card that
 * keeps it still applies. */
void card_backup_restore(const struct card_backup *backup, const char *boot_id, struct card_record *record);

/* What outlives a reboot. */
struct card_history {
    char *uuid;
    unsigned number;
    enum reset reset;
    VEC(struct fault) faults;
    struct card_backup backup;
    struct card_links links; /* for a card that is still in MIG mode after a reboot */
};

struct history {
    char *driver_version; /* as last seen, for the offers that stand while there is no driver */
    unsigned cuda_version;
    VEC(struct card_history) cards;
};

extern const struct field history_fields[];
extern const struct field fault_fields[];
/* The card's entry, which holds until the next card is added. A new card's number is its minor, unless that
 * name has ever meant another card. */
struct card_history *history_of(struct history *history, const struct card *card);
