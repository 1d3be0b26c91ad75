/* The cards, reached through the NVML worker: a child process, started when it is needed, with a thread for
 * each card. Every call has a deadline, and its callback runs once, from the loop. */
#pragma once

#include "base/loop.h"
#include "core/card/action.h"
#include "core/card/utilization.h"

struct gpu;

/* A failure's code, where callers act on it. */
enum gpu_failure {
    GPU_FAILED,
    GPU_NO_DRIVER,     /* no library, no kernel module, or the two disagree */
    GPU_IN_USE,        /* worth another try soon */
    GPU_RESET_REFUSED, /* the MIG mode needs a reset that cannot be done here */
    GPU_LOST,          /* the card is gone, or has left the bus */
    GPU_HUNG,          /* the card did not answer in time; calls on it fail at once until it does */
};

struct gpu_handlers {
    /* An Xid. `slice_id` is below zero if it is not of one slice. With NULL here, none is asked for. */
    void (*xid)(const char *uuid, unsigned xid, int slice_id, void *context);
    void *context;
};

/* `handlers` may be NULL. */
struct gpu *gpu_new(struct event_base *loop, const char *driver_root, const struct gpu_handlers *handlers);
/* Open calls are dropped. Takes NULL. */
void gpu_free(struct gpu *gpu);
/* Stops the worker, so that nothing of ours holds the driver. Open calls fail; the next starts another. */
void gpu_release(struct gpu *gpu);
/* Whether a worker has yet to end. One that was stopped lives on for a moment, or while the kernel holds
 * it. */
bool gpu_holds_driver(const struct gpu *gpu);

/* Exactly one of the two is set. The callee may TAKE the inventory. */
typedef void gpu_discovered_fn(struct inventory *inventory, const struct error *failure, void *context);
/* Lists the cards as they are now. One that is lost or hangs is listed with its `failure`, and costs no
 * other. After the driver or the set of cards has changed, it starts a new worker first. */
void gpu_discover(struct gpu *gpu, gpu_discovered_fn *done, void *context);

/* `after` is the card as the action left it, on failure too if it could be read; the callee may TAKE it. */
typedef void gpu_acted_fn(struct card *after, const struct error *failure, void *context);
/* Actions on one card run in order, and those on different cards at the same time. After a failure with no
 * card in `after`, the action may have taken effect, or may yet, but not after a later one on that card.
 * Profiles are most of a card, so `after` comes without them if it has just `known_profiles` of them. */
void gpu_act(struct gpu *gpu, const char *uuid, const struct action *action, size_t known_profiles,
             gpu_acted_fn *done, void *context);

/* Exactly one of the two is set. The callee may TAKE the load. */
typedef void gpu_measured_fn(struct utilization *utilization, const struct error *failure, void *context);
/* It takes its turn among the card's actions. With no worker running it fails, and starts none. */
void gpu_measure(struct gpu *gpu, const char *uuid, gpu_measured_fn *done, void *context);
/* The same, for one caller only: a percentage is above 0 if there was any work since its last call on that
 * card, and unknown if that cannot be told, as at the first. */
void gpu_measure_since_last(struct gpu *gpu, const char *uuid, gpu_measured_fn *done, void *context);

/* `failure` is NULL on success. */
typedef void gpu_limited_fn(const struct error *failure, void *context);
/* Limits the memory that the processes of a cgroup have of a card together. `cgroup` is a path as
 * /proc/PID/cgroup has it. With no worker running it fails with GPU_NO_DRIVER, and starts none. */
void gpu_limit_cgroup(struct gpu *gpu, const char *uuid, const char *cgroup, uint64_t mib,
                      gpu_limited_fn *done, void *context);
