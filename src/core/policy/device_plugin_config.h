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
    char *name;               /* of the cards or slices that it is about */
    strings devices;          /* "0", "0:1" or UUIDs. With none, it takes the first `count` */
    unsigned count;           /* 0: all */
    struct share_plan shares; /* with one replica, nothing is shared */
};

struct plugin_file {
    char *where; /* of the strategy, or else of the file */
    enum mig_strategy strategy;
    unsigned gpudirect; /* bits of `enum gpudirect` */
    VEC(struct naming) namings;
    VEC(struct replication) replications; /* those of MPS first */
};

int plugin_file_read(struct config *config, struct plugin_file **out, struct error *err);
/* Takes NULL. */
void plugin_file_free(struct plugin_file *file);
int plugin_file_decide(const struct plugin_file *file, const struct inventory *inventory,
                       const mig_wishes *overrides, struct decisions *out, struct error *err);
