#include "driver/cgroup.h"

#include "driver/access.h"
#include "driver/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOUNT "/sys/fs/cgroup"
/* Where a machine that has both versions keeps the second. A container does not have it mounted. */
#define HYBRID_MOUNT MOUNT "/unified"

static bool has_unified_mount(void)
{
    return access(MOUNT "/cgroup.controllers", F_OK) == 0;
}

int cgroup_publish(int root)
{
    if (has_unified_mount())
        return tree_symlink(root, "sys/fs/cgroup", MOUNT);
    if (access(HYBRID_MOUNT "/cgroup.controllers", F_OK) == 0)
        return tree_symlink(root, "sys/fs/cgroup", "/proc/1/root" HYBRID_MOUNT);
    return 0;
}

/* A process knows its cgroup by the directory's inode where it has the mount, and else only by name. So a
 * limit has a key of each kind. A key has to fit a lease's field, and is never 0. */
static uint64_t key_of_number(uint64_t number)
{
    return mix(number) >> 24 | 1;
}

static uint64_t key_of_name(const char *path)
{
    uint64_t hash = 0;

    for (const char *c = strrchr(path, '/') ? strrchr(path, '/') : path; *c; c++)
        hash = mix(hash + (unsigned char)*c);
    return key_of_number(hash);
}

static bool is_live(const struct state *state, const struct cgroup_limit *limit, int slot)
{
    return limit->inode_key && limit->slot == slot && limit->epoch == state->cards[slot].epoch;
}

const struct cgroup_limit *cgroup_limit_of(const struct state *state, int slot, uint64_t key)
{
    for (const struct cgroup_limit *limit = state->limits; limit < state->limits + MAX_LIMITS; limit++)
        if (is_live(state, limit, slot) && (limit->inode_key == key || limit->name_key == key))
            return limit;
    return NULL;
}

uint64_t cgroup_used(const struct state *state, int slot, const struct cgroup_limit *limit)
{
    struct leases leases;
    uint64_t bytes = 0;

    lease_list(state, whole_card(slot), &leases);
    for (const struct lease *lease = leases.items; lease < leases.items + leases.count; lease++)
        if (lease->cgroup == limit->inode_key || lease->cgroup == limit->name_key)
            bytes += lease->amount;
    return bytes;
}

static nvmlReturn_t open_cgroup(const struct state *state, int slot, const char *path, bool to_set,
                                struct cgroup_limit *out)
{
    struct stat info;

    if (state->accounting == ACCOUNTING_OFF || state->cards[slot].mig ||
        model_of(&state->cards[slot])->shares_memory)
        return NVML_ERROR_NOT_SUPPORTED;
    if (*path != '/')
        return NVML_ERROR_INVALID_ARGUMENT;

    CLEANUP(close_fd) int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || fstat(directory, &info) < 0)
        return NVML_ERROR_NOT_FOUND;
    if (!tree_has(directory, "cgroup.controllers"))
        return NVML_ERROR_NOT_SUPPORTED; /* cgroup v1, or no cgroup at all */
    if (to_set && state->accounting == ACCOUNTING_DMEM && !tree_has(directory, "dmem.max"))
        return NVML_ERROR_NOT_FOUND;
    *out = (struct cgroup_limit){.inode_key = key_of_number(info.st_ino),
                                 .name_key = key_of_name(path),
                                 .hard = UINT64_MAX,
                                 .slot = slot,
                                 .epoch = state->cards[slot].epoch};
    return NVML_SUCCESS;
}

nvmlReturn_t cgroup_get_limit(const struct state *state, int slot, const char *path, struct cgroup_limit *out)
{
    nvmlReturn_t status = open_cgroup(state, slot, path, false, out);
    const struct cgroup_limit *known = status ? NULL : cgroup_limit_of(state, slot, out->inode_key);

    if (known)
        *out = *known;
    return status;
}

/* The simulator is not told when a cgroup goes. So a full table gives up its oldest entry that is unused. */
static struct cgroup_limit *free_entry(struct state *state)
{
    for (unsigned tries = 0; tries < MAX_LIMITS; tries++) {
        struct cgroup_limit *limit = &state->limits[state->limits_made++ % MAX_LIMITS];

        if (!is_live(state, limit, limit->slot) || !cgroup_used(state, limit->slot, limit))
            return limit;
    }
    return NULL;
}

nvmlReturn_t cgroup_set_limit(struct state *state, int slot, const char *path, uint64_t soft, uint64_t hard)
{
    struct cgroup_limit wanted;
    nvmlReturn_t status = open_cgroup(state, slot, path, true, &wanted);

    if (status)
        return status;
    if (!access_admin())
        return NVML_ERROR_NO_PERMISSION;
    if (soft > hard)
        return NVML_ERROR_INVALID_ARGUMENT;

    struct cgroup_limit *limit = (struct cgroup_limit *)cgroup_limit_of(state, slot, wanted.inode_key);
    if (!limit && !(limit = free_entry(state)))
        return NVML_ERROR_INSUFFICIENT_RESOURCES;
    wanted.soft = soft;
    wanted.hard = hard;
    *limit = soft == 0 && hard == UINT64_MAX ? (struct cgroup_limit){0} : wanted;
    return NVML_SUCCESS;
}

static bool read_own_path(char *path, size_t size)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    CLEANUP(free_text) char *line = NULL;
    bool found = false;

    if (!file)
        return false;
    for (size_t length = 0; !found && getline(&line, &length, file) > 0;)
        if ((found = strncmp(line, "0::", 3) == 0))
            format_into(path, size, MOUNT "%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    fclose(file);
    return found;
}

struct cgroup_charge cgroup_of_self(const struct state *state, struct target target)
{
    struct cgroup_charge own = {0};
    char path[PATH_MAX];
    struct stat info;

    if (state_branch(state) < CGROUP_LIMITS_BRANCH || target.gi != NONE || !read_own_path(path, sizeof path))
        return own;
    for (bool mounted = has_unified_mount(); strlen(path) >= strlen(MOUNT); *strrchr(path, '/') = '\0') {
        uint64_t key = mounted && stat(path, &info) == 0 ? key_of_number(info.st_ino) : key_of_name(path);
        const struct cgroup_limit *limit = cgroup_limit_of(state, target.slot, key);

        if (limit)
            return (struct cgroup_charge){limit, own.key != 0, key};
        if (!own.key)
            own.key = key;
    }
    return own;
}

uint64_t cgroup_room(const struct state *state, struct target target)
{
    const struct cgroup_limit *limit = cgroup_of_self(state, target).limit;
    uint64_t used = limit ? cgroup_used(state, target.slot, limit) : 0;

    return !limit ? UINT64_MAX : used < limit->hard ? limit->hard - used : 0;
}

uint64_t cgroup_total(const struct state *state, struct target target)
{
    struct cgroup_charge charge = cgroup_of_self(state, target);
    uint64_t total = target_memory_mib(state, target) * MIB;

    return charge.limit && !charge.inherited && charge.limit->hard < total ? charge.limit->hard : total;
}

uint64_t cgroup_reserved(const struct state *state, int slot)
{
    uint64_t bytes = 0;

    for (const struct cgroup_limit *limit = state->limits; limit < state->limits + MAX_LIMITS; limit++)
        if (state->accounting == ACCOUNTING_DMEM && is_live(state, limit, slot))
            bytes += limit->soft;
    return bytes;
}
