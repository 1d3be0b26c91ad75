/* The config file of NVIDIA's device plugin, read as a policy. */
#pragma once

#include "core/policy/policy_format.h"

enum mig_strategy {
    STRATEGY_NONE,
    STRATEGY_SINGLE,
    STRATEGY_MIXED,
};

/* An item of `resources.gpus` or `resources.mig`. */
struct naming {
    char *where;
    bool of_slices;
    char *pattern; /* of a product, or of a profile */
    char *name;
};

/* An item of `sharing.mps.resources` or `sharing.timeSlicing.resources`. */
struct replication {
    char *where;
    char *name;                 /* of the cards or slices that it is about */
    strings devices;            /* "0", "0:1" or UUIDs. With none, it takes the first `count` */
    unsigned count;             /* 0: all */
    struct share_config shares; /* with one replica, nothing is shared */
};

struct device_plugin_config {
    char *where; /* of the strategy, or else of the file */
    enum mig_strategy strategy;
    unsigned gpudirect; /* bits of `enum gpudirect` */
    VEC(struct naming) namings;
    VEC(struct replication) replications; /* those of MPS first */
};

int device_plugin_config_read(struct config_file *config, struct device_plugin_config **out,
                              struct error *err);
/* Takes NULL. */
void device_plugin_config_free(struct device_plugin_config *file);
int device_plugin_config_decide(const struct device_plugin_config *file, const struct inventory *inventory,
                                const mig_settings *overrides, struct decisions *out, struct error *err);
