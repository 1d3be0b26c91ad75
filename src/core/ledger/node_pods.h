/* The pods of a node, and which of them a process or a claim belongs to. */
#pragma once

#include "core/ledger/ledger.h"

struct tenant {
    char *uid, *namespace, *name;
    strings containers; /* the runtime's IDs */
    strings claims;     /* by name */
};

typedef VEC(struct tenant) tenants;

/* From an array of Pods. Those that have ended are left out. */
tenants tenants_of(json_t *pods);
void tenants_clear(tenants *list);

/* `cgroups` is the text of /proc/PID/cgroup. NULL if it names none of them. */
const struct tenant *tenant_of_cgroups(const tenants *list, const char *cgroups);
/* The kubelet prepares a claim once, so a grant does not know of the pods that have joined it since. */
bool tenant_has_claim_of(const struct tenant *tenant, const struct grant *grant);
