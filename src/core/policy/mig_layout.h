/* Turns what a file says about MIG into the slices of a card_config. */
#pragma once

#include "core/offer/card_config.h"
#include "core/policy/config_file.h"

enum mig_setting_kind {
    MIG_SETTING_NONE,
    MIG_SETTING_ON_DEMAND,
    MIG_SETTING_KEEP,
    MIG_SETTING_OFF,
    MIG_SETTING_FIXED,
};

struct slice_count {
    char *profile;
    unsigned count;
};

struct mig_setting {
    enum mig_setting_kind kind;
    VEC(struct slice_count) slices; /* of a fixed layout */
    char *where;                    /* starts its messages, such as "policy.yaml:7" */
};

typedef VEC(struct mig_setting) mig_settings;

void mig_setting_clear(struct mig_setting *setting);
struct mig_setting mig_setting_copy(const struct mig_setting *setting);
void mig_settings_clear(mig_settings *settings);

/* Reads a map of profile to count as a fixed layout. */
int mig_setting_read(const struct config_file *file, const struct yaml *map, struct mig_setting *out,
                     struct error *err);

/* Sets the config's layout and its slices, each named for its profile and not shared.
 *
 * A fixed layout leaves as many of the card's slices in place as it can, and stays the same while the card
 * is brought to it. It has no slices while the card lists no profiles. */
int mig_layout_apply(const struct mig_setting *setting, const struct card *card, struct card_config *config,
                     strings *warnings, struct error *err);

/* How many slices of one profile a card can hold. */
unsigned mig_layout_capacity(const struct card *card, const struct profile *profile);
