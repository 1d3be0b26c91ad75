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
    struct mig_setting mig;
    struct share_config shares; /* with no resource name */
    bool never_shared;          /* "mps: off", or one replica */
    char *resource_name;        /* or NULL */
    bool allows_reset, forbids_reset;
    uint64_t memory_mib;
};

struct native_policy {
    VEC(struct rule) list;
};

/* What it leaves in `out` on failure can be cleared. */
int native_policy_read(struct config_file *file, struct native_policy *out, struct error *err);
void native_policy_clear(struct native_policy *rules);
int native_policy_decide(const struct native_policy *rules, const struct inventory *inventory,
                         const mig_settings *overrides, struct decisions *out, struct error *err);
