/* Who is using the hardware.
 *
 * A lease is a few read locks far past the end of the store, whose lengths spell out who holds what. So
 * a process with a read-only mount can take one, everyone can list them, and it ends with its holder. */
#pragma once

#include "driver/process.h"
#include "driver/state.h"

enum lease_kind {
    LEASE_NVML,
    LEASE_CUDA,
    LEASE_MPS_SERVER,
    LEASE_MPS_CLIENT,
    LEASE_MPS_DAEMON, /* which keeps no device busy */
};

enum {
    MAX_LEASES = 256, /* per card */
    MAX_LIMIT_MIB = INT32_MAX,
};

struct lease {
    enum lease_kind kind;
    struct target target; /* for NVML, the slot is NONE */
    struct process holder;
    uint64_t amount; /* bytes of memory; for NVML, a bit for each slot that it has open */
    unsigned memory_limit_mib, compute_percent; /* of an MPS client; 0 is no limit */
    uint64_t cgroup;                            /* a key of cgroup.h, or 0 */
    bool idle;                                  /* its holder runs nothing on the device */
};

struct leases {
    unsigned count;
    struct lease items[MAX_LEASES];
};

struct holding {
    int fd; /* closing it ends the lease */
    int64_t offset;
};

/* Call this within a transaction of the store. It fills in the holder. */
int lease_take(const struct state *state, const struct lease *lease, struct holding *out);
int lease_set_amount(const struct holding *holding, uint64_t amount);
int lease_set_cgroup(const struct holding *holding, uint64_t key);

/* The leases on `target` and on what is inside it. A slot of NONE gives those on NVML. */
void lease_list(const struct state *state, struct target target, struct leases *out);
bool lease_any(const struct state *state, struct target target);
/* Nothing is computed, so a device counts as fully busy while a program has a context on it that is
 * not idle. */
bool lease_busy(const struct state *state, struct target target);
/* Bytes in use of the memory that `target` draws on: compute instances share their GPU instance's. */
uint64_t lease_memory(const struct state *state, struct target target);

/* This process's lease on NVML. Call it within a transaction of the store. */
int lease_open_nvml(const struct state *state, const int *slots, unsigned count);
void lease_close_nvml(void);
/* Whether another process has the card open through NVML. */
bool lease_other_nvml(const struct state *state, int slot);

/* This process's lease as the MPS control daemon of `target`, whose slot may be NONE. Call it within a
 * transaction. */
int lease_take_daemon(const struct state *state, struct target target);
void lease_list_daemons(struct leases *out);
