/* From what a file says about MIG to the slices of a plan. */
#pragma once

#include "core/offer/card_config.h"
#include "core/policy/config_file.h"

enum mig_wish_kind {
    MIG_WISH_NONE,
    MIG_WISH_ON_DEMAND,
    MIG_WISH_KEEP,
    MIG_WISH_OFF,
    MIG_WISH_FIXED,
};

struct slice_count {
    char *profile;
    unsigned count;
};

struct mig_wish {
    enum mig_wish_kind kind;
    VEC(struct slice_count) slices; /* of a fixed layout */
    char *where;                    /* starts its messages, such as "policy.yaml:7" */
};

typedef VEC(struct mig_wish) mig_wishes;

void mig_wish_clear(struct mig_wish *wish);
struct mig_wish mig_wish_copy(const struct mig_wish *wish);
void mig_wishes_clear(mig_wishes *wishes);

/* Reads a map of profile to count as a fixed layout. */
int mig_wish_read(const struct config *config, const struct yaml *map, struct mig_wish *out,
                  struct error *err);

/* Sets the plan's layout and its slices, each named for its profile and not shared.
 *
 * A fixed layout leaves as many of the card's slices in place as it can, and stays the same while the card is
 * brought to it. It has no slices while the card lists no profiles. */
int layout_plan(const struct mig_wish *wish, const struct card *card, struct plan *plan, strings *warnings,
                struct error *err);

/* How many slices of one profile a card can hold. */
unsigned layout_most_of(const struct card *card, const struct profile *profile);
