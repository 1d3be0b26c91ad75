/* gpucarve's own format of policy: a list of rules, of which the first that matches a card decides. */
#pragma once

#include "core/policy/policy_format.h"

/* A card must satisfy each part that is given. */
struct match {
    VEC(unsigned) indexes;
    strings uuids;
    char *products; /* globs */
};

struct rule {
    char *where;
    struct match match;
    bool exclude;
    struct mig_wish mig;
    struct share_plan shares; /* with no resource name */
    bool never_shared;        /* "mps: off", or one replica */
    char *resource_name;      /* or NULL */
    bool allows_reset, forbids_reset;
    uint64_t memory_mib;
};

struct rules {
    VEC(struct rule) list;
};

/* What it leaves in `out` on failure can be cleared. */
int rules_read(struct config *config, struct rules *out, struct error *err);
void rules_clear(struct rules *rules);
int rules_decide(const struct rules *rules, const struct inventory *inventory, const mig_wishes *overrides,
                 struct decisions *out, struct error *err);
