/* The named MIG layouts of NVIDIA's mig-parted, of which the node label nvidia.com/mig.config picks one. */
#pragma once

#include "core/policy/mig_layout.h"

struct mig_configs;

/* Reads a file of mig-parted, bare or in a ConfigMap. Errors start with "`name`:LINE: ". */
int mig_configs_parse(const char *name, const char *data, size_t length, struct mig_configs **out,
                      struct error *err);
/* The same, from the tree of a file that is already open. */
int mig_configs_read(struct config_file *config, struct mig_configs **out, struct error *err);
/* Takes NULL. */
void mig_configs_free(struct mig_configs *configs);
DEFINE_CLEANUP(struct mig_configs *, mig_configs_free)

struct mig_choice {
    /* A config of `file`, or else all-disabled, all-enabled, all-balanced or all-PROFILE. NULL means the only
     * config of the file. */
    const char *name;
    const struct mig_configs *file; /* may be NULL */
};

/* A setting for each card of the inventory, which is MIG_SETTING_NONE if the config does not cover it. */
int mig_choice_settings(const struct mig_choice *choice, const struct inventory *inventory, mig_settings *out,
                        strings *warnings, struct error *err);
