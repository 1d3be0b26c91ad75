#include "driver/lease.h"

#include "driver/store.h"

#include <fcntl.h>
#include <unistd.h>

/* A lease has these fields of the file's offsets, each locked for its value plus one. */
enum field {
    IDENTITY,
    AMOUNT,
    NAMESPACE,
    LIMITS,
    CGROUP,
    FIELD_COUNT,
};

/* Daemons have a region of their own, as if they were on one more card. */
enum {
    DAEMON_SLOT = MAX_CARDS
};

#define FIELD ((int64_t)1 << 44)
#define PLACE (FIELD_COUNT * FIELD)
#define REGION (MAX_LEASES * PLACE)

union identity {
    struct {
        uint64_t pid : 22, kind : 3, gi : 4, ci : 4, epoch : 8, idle : 1; /* ids are one too high, for NONE */
    };
    uint64_t value;
};

static struct holding own_nvml = {.fd = -1};

static int64_t region_of(int slot)
{
    return (slot + 2) * REGION;
}

static unsigned epoch_of(const struct state *state, int slot)
{
    return slot == NONE || slot == DAEMON_SLOT ? 0 : state->cards[slot].epoch;
}

static int set_lock(int fd, short type, int64_t start, int64_t length)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* Finds one of the locks that others have in the range. */
static bool find_lock(int fd, int64_t start, int64_t length, struct flock *out)
{
    *out = (struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = length};
    return length > 0 && fcntl(fd, F_OFD_GETLK, out) == 0 && out->l_type != F_UNLCK;
}

static bool read_field(int fd, int64_t place, enum field field, uint64_t *out)
{
    struct flock lock;

    if (!find_lock(fd, place + field * FIELD, 1, &lock))
        return false;
    *out = (uint64_t)lock.l_len - 1;
    return true;
}

static int write_field(const struct holding *holding, enum field field, uint64_t value)
{
    int64_t start = holding->offset + field * FIELD, length = (int64_t)value + 1;

    if (set_lock(holding->fd, F_RDLCK, start, length) < 0)
        return -1;
    return set_lock(holding->fd, F_UNLCK, start + length, FIELD - length);
}

int lease_set_amount(const struct holding *holding, uint64_t amount)
{
    return write_field(holding, AMOUNT, amount);
}

int lease_set_cgroup(const struct holding *holding, uint64_t key)
{
    return write_field(holding, CGROUP, key);
}

int lease_take(const struct state *state, const struct lease *lease, struct holding *out)
{
    int64_t region = region_of(lease->target.slot);
    union identity identity = {.value = 0};
    struct process holder = process_self();
    struct flock other;

    identity.pid = holder.pid;
    identity.kind = lease->kind;
    identity.idle = lease->idle;
    identity.gi = (unsigned)(lease->target.gi + 1);
    identity.ci = (unsigned)(lease->target.ci + 1);
    identity.epoch = epoch_of(state, lease->target.slot);

    *out = (struct holding){store_open_file(O_RDONLY), region};
    while (out->offset < region + REGION && find_lock(out->fd, out->offset, PLACE, &other))
        out->offset += PLACE;
    if (out->offset < region + REGION && write_field(out, AMOUNT, lease->amount) == 0 &&
        write_field(out, NAMESPACE, holder.namespace) == 0 &&
        write_field(out, LIMITS, (uint64_t)lease->memory_limit_mib << 8 | lease->compute_percent) == 0 &&
        write_field(out, CGROUP, lease->cgroup) == 0 && write_field(out, IDENTITY, identity.value) == 0)
        return 0;
    close_fd(&out->fd);
    return -1;
}

struct search {
    int fd;
    struct target target;
    unsigned epoch;
    struct leases *found;
};

static void collect_place(const struct search *search, int64_t place)
{
    struct target wanted = search->target;
    uint64_t values[FIELD_COUNT];

    for (enum field field = 0; field < FIELD_COUNT; field++)
        if (!read_field(search->fd, place, field, &values[field]))
            return;
    union identity identity = {.value = values[IDENTITY]};
    struct target target = {wanted.slot, (int)identity.gi - 1, (int)identity.ci - 1};
    if (identity.epoch == search->epoch && (wanted.gi == NONE || wanted.gi == target.gi) &&
        (wanted.ci == NONE || wanted.ci == target.ci))
        search->found->items[search->found->count++] = (struct lease){
            .kind = identity.kind,
            .target = target,
            .holder = {identity.pid, (unsigned)values[NAMESPACE]},
            .amount = values[AMOUNT],
            .memory_limit_mib = (unsigned)(values[LIMITS] >> 8),
            .compute_percent = (uint8_t)values[LIMITS],
            .cgroup = values[CGROUP],
            .idle = identity.idle,
        };
}

/* The kernel names any one lock in a range, so the search goes on to both sides of it. */
static void collect(const struct search *search, int64_t start, int64_t end)
{
    struct flock lock;

    while (find_lock(search->fd, start, end - start, &lock) && lock.l_start >= start) {
        int64_t place = lock.l_start / PLACE * PLACE;
        collect(search, start, place);
        collect_place(search, place);
        start = place + PLACE;
    }
}

static void list_through(int fd, const struct state *state, struct target target, struct leases *out)
{
    out->count = 0;
    collect(&(struct search){fd, target, epoch_of(state, target.slot), out}, region_of(target.slot),
            region_of(target.slot + 1));
}

void lease_list(const struct state *state, struct target target, struct leases *out)
{
    CLEANUP(close_fd) int fd = store_open_file(O_RDONLY);

    list_through(fd, state, target, out);
}

bool lease_any(const struct state *state, struct target target)
{
    struct leases leases;

    lease_list(state, target, &leases);
    return leases.count > 0;
}

bool lease_busy(const struct state *state, struct target target)
{
    struct leases leases;

    lease_list(state, target, &leases);
    for (unsigned i = 0; i < leases.count; i++)
        if (leases.items[i].kind != LEASE_MPS_SERVER && !leases.items[i].idle)
            return true;
    return false;
}

uint64_t lease_memory(const struct state *state, struct target target)
{
    struct leases leases;
    uint64_t bytes = 0;

    lease_list(state, (struct target){target.slot, target.gi, NONE}, &leases);
    for (unsigned i = 0; i < leases.count; i++)
        bytes += leases.items[i].amount;
    return bytes;
}

int lease_open_nvml(const struct state *state, const int *slots, unsigned count)
{
    struct lease lease = {.kind = LEASE_NVML, .target = whole_card(NONE)};

    for (unsigned i = 0; i < count; i++)
        lease.amount |= (uint64_t)1 << slots[i];
    return lease_take(state, &lease, &own_nvml);
}

void lease_close_nvml(void)
{
    close_fd(&own_nvml.fd);
}

bool lease_other_nvml(const struct state *state, int slot)
{
    struct leases leases;

    /* A descriptor does not see its own locks. nvidia-smi has none. */
    if (own_nvml.fd >= 0)
        list_through(own_nvml.fd, state, whole_card(NONE), &leases);
    else
        lease_list(state, whole_card(NONE), &leases);
    for (unsigned i = 0; i < leases.count; i++)
        if (leases.items[i].amount >> slot & 1)
            return true;
    return false;
}

int lease_take_daemon(const struct state *state, struct target target)
{
    struct lease lease = {.kind = LEASE_MPS_DAEMON,
                          .target = {DAEMON_SLOT, target.gi, target.ci},
                          .amount = (unsigned)(target.slot + 1)};

    return lease_take(state, &lease, &(struct holding){0});
}

void lease_list_daemons(struct leases *out)
{
    lease_list(NULL, whole_card(DAEMON_SLOT), out);
    for (unsigned i = 0; i < out->count; i++)
        out->items[i].target.slot = (int)out->items[i].amount - 1;
}
