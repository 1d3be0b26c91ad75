/* A card's config says what that card is to offer. The policy makes one for each card. */
#pragma once

#include "core/api/names.h"
#include "core/card/card.h"

/* The most clients that an MPS server takes on a whole card, and so the most shares of one. */
#define MPS_CLIENTS_MAX 48

/* The same for a slice, which gets its part of the card's. `profile` is NULL for the card itself. */
unsigned mps_client_limit(const struct card *card, const struct profile *profile);

enum sharing {
    SHARING_NONE,
    SHARING_MPS,
    SHARING_TIME_SLICING,
};

/* How a card or a slice is shared. */
struct share_config {
    enum sharing sharing;
    /* Equal shares, in place of the whole. With 0, MPS shares of several sizes are offered beside it. */
    unsigned replicas;
    char *resource_name;     /* of the equal shares, such as "nvidia.com/gpu.shared" */
    bool one_at_a_time;      /* a request may not ask for several equal shares */
    VEC(uint64_t) sizes_mib; /* ascending; none means eighths */
    bool sizes_fixed;        /* one set of those sizes, or only single equal shares: nothing overlaps */
    enum interval interval;  /* of time-slicing, on a card */
};

struct slice_config {
    unsigned profile_id;
    unsigned start;
    char *resource_name; /* such as "nvidia.com/mig-1g.10gb", or RESOURCE_GPU under the strategy "single" */
    struct share_config shares;
};

enum layout {
    LAYOUT_WHOLE,     /* MIG mode off */
    LAYOUT_ON_DEMAND, /* whole, or any slices, cut as they are claimed */
    LAYOUT_FIXED,     /* exactly `slices`; others are destroyed, whoever made them */
    LAYOUT_KEPT,      /* `slices` are those that others made, and the card is not touched */
};

struct card_config {
    bool excluded; /* nothing is offered, and the card is not touched */
    enum layout layout;
    VEC(struct slice_config) slices; /* of a fixed or kept layout, by start */
    struct share_config shares;      /* of the card, when it is whole or on demand */
    bool shares_unless_sliced;       /* the policy names no sharing: use MPS if there are no slices */
    char *resource_name;             /* of the whole card: RESOURCE_GPU, or a name from the policy */
    bool allow_reset;
    bool clear_slices;   /* LAYOUT_WHOLE as mig-parted means it: slices go, whoever made them */
    bool through_slice;  /* MIG mode cannot be left, so the full-card slice stands in for the card */
    uint64_t memory_mib; /* for a card that cannot report its own; else 0 */
};

void card_config_clear(struct card_config *config);
struct card_config card_config_copy(const struct card_config *config);
bool card_config_equal(const struct card_config *a, const struct card_config *b);
extern const struct field card_config_fields[];
json_t *card_config_to_json(const struct card_config *config);
struct card_config card_config_from_json(const json_t *json);

extern const char *const sharing_words[];
extern const char *const interval_words[];
/* "none", "mps" or "time-slicing". */
const char *sharing_name(enum sharing sharing);
/* "nvidia.com/mig-1g.10gb.me" for 1g.10gb+me. */
char *profile_resource_name(const char *profile);

/* The config of the slice at that placement, or NULL. */
const struct slice_config *card_config_slice(const struct card_config *config, unsigned profile_id,
                                             unsigned start);
/* Whether both configs have that slice, and offer it in the same way. */
bool card_configs_agree_on_slice(const struct card_config *a, const struct card_config *b,
                                 unsigned profile_id, unsigned start);

/* What limits a config, apart from the card itself. */
struct card_constraints {
    bool overlap;       /* offers may overlap: the cluster has shared counters */
    bool reset_refused; /* a change of this card's MIG mode was tried, and failed */
    bool lacks_mps;     /* the driver is installed without its MPS programs */
};

/* Whether gpucarve may change the card's MIG mode under this config. */
bool card_config_may_switch_mig(const struct card_config *config, const struct card *card,
                                bool reset_refused);

/* Narrows the policy's config to what the card and the cluster can do. For each setting that it drops, it
 * adds a sentence to `notes`, which may be NULL. Any slices that `card` lists count as made by others. */
void card_config_adapt(struct card_config *config, const struct card *card,
                       const struct card_constraints *constraints, strings *notes);
