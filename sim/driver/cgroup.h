/* Memory limits by cgroup, which driver 615 brought. The cgroups are the machine's real ones, of version 2.
 */
#pragma once

#include "driver/lease.h"

enum {
    CGROUP_LIMITS_BRANCH = 615
};

/* Gives the driver root a sys/fs/cgroup, as a link to wherever this machine has cgroup v2. */
int cgroup_publish(int root);

/* `path` is a cgroup's directory. */
nvmlReturn_t cgroup_set_limit(struct state *state, int slot, const char *path, uint64_t soft, uint64_t hard);
/* Gives an entry with no limit if none is set. */
nvmlReturn_t cgroup_get_limit(const struct state *state, int slot, const char *path,
                              struct cgroup_limit *out);

/* What binds this process: the limit of its cgroup, or of the nearest ancestor that has one. */
struct cgroup_charge {
    const struct cgroup_limit *limit; /* or NULL */
    bool inherited;
    uint64_t key; /* for its leases */
};

struct cgroup_charge cgroup_of_self(const struct state *state, struct target target);
/* The limit under which a lease's memory counts, or NULL. */
const struct cgroup_limit *cgroup_limit_of(const struct state *state, int slot, uint64_t key);
uint64_t cgroup_used(const struct state *state, int slot, const struct cgroup_limit *limit);
/* How much more this process's cgroup may have. */
uint64_t cgroup_room(const struct state *state, struct target target);
/* The total that CUDA reports. A limit shows only if it is on the process's own cgroup. */
uint64_t cgroup_total(const struct state *state, struct target target);
/* The soft limits that dmem's ancestors hold. Removing a cgroup does not give its part back. */
uint64_t cgroup_reserved(const struct state *state, int slot);
