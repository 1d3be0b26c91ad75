/* Works out what a node would offer under a policy, for `plan` and `template`. It changes nothing. */
#pragma once

#include "core/dra/device.h"
#include "core/policy/policy.h"

/* As on the command line. Any may be NULL. */
struct preview_options {
    const char *driver_root, *gpus, *plan_file; /* at most one; with none, this machine */
    const char *policy, *policy_key;
    const char *mig_config, *mig_file;
    const char *driver_version, *cuda_version; /* in place of those that were found */
    const char *product;
    uint64_t memory_mib; /* likewise, for every card */
    bool mig_on;         /* likewise */
    bool device_plugin, no_overlap;
};

struct card_preview {
    const struct card *card;
    const struct card_config *config;
    const char *reason;
    strings notes; /* the settings of the policy that the card cannot follow */
    struct offers offers;
};

struct preview {
    struct inventory inventory;
    char *machine;
    struct decisions decisions; /* with the card configs adapted */
    VEC(struct card_preview) cards;
};

/* Any slices that the cards have count as made by others. A plan file with no policy keeps its card
 * configs. */
int preview_make(const struct preview_options *options, struct preview *out, struct error *err);
void preview_clear(struct preview *preview);

/* Leaves `out` as it is if the options name no policy. */
int preview_read_policy(const struct preview_options *options, struct policy **out, struct error *err);

/* Adds to `resources`, an object, how many of each name the card can give at once. */
void preview_count(const struct card_preview *card, json_t *resources);
/* Makes the cards those of a node that does not exist yet, as template_furnish does. */
void preview_furnish(struct preview *preview);
/* The labels that every such node will have. */
json_t *preview_labels(const struct preview *preview);
/* The caller frees its listings. */
struct catalog preview_catalog(const struct preview *preview);
/* Furnishes the cards, and adds the ResourceSlices of a node of that name to `trimmed`, as
 * trim_resource_slice gives them. */
void preview_add_resource_slices(struct preview *preview, const char *node, json_t *trimmed);
