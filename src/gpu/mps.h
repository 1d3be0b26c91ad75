/* The node daemon's side of `gpucarve mps`, the supervisor that runs a control daemon for each shared card or
 * slice. It connects when it is needed. Every callback runs once, from the loop. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct mps;

/* Defaults for every client of a daemon, which a client can only lower. Zero means no limit. */
struct mps_limits {
    uint64_t memory_mib;
    unsigned compute_percent;
};

/* `failure` is NULL on success. */
typedef void mps_done_fn(const struct error *failure, void *context);

struct mps *mps_new(struct event_base *loop, const char *run_dir);
/* Open calls are dropped. Takes NULL. */
void mps_free(struct mps *mps);

/* `device` is the UUID of a card or slice. Succeeds only once its daemon answers and has a server. From then
 * on the supervisor restarts the daemon if it dies. The daemon knows `device` as 0. */
void mps_ensure(struct mps *mps, const char *device, const struct mps_limits *limits, mps_done_fn *done,
                void *context);
/* Whether the last daemon that mps_ensure heard from serves only one UID at a time, as before driver 555. */
bool mps_is_single_user(const struct mps *mps);
/* Succeeds once the daemon and its server are gone, or if there was none. */
void mps_stop(struct mps *mps, const char *device, mps_done_fn *done, void *context);

/* What clients mount. Both stay the same directories when a daemon is restarted. */
char *mps_pipe_dir(const char *run_dir, const char *device);
char *mps_shm_dir(const char *run_dir, const char *device);
