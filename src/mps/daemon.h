/* The life of one device's control daemon: started, checked, restarted when it dies, and stopped. */
#pragma once

#include "gpu/mps.h"

struct mps_daemon;

struct mps_env {
    struct event_base *loop;
    const char *driver_root, *run_dir;
    /* The daemon is stopped and nothing is asked of it. The owner frees it. */
    void (*retired)(struct mps_daemon *daemon, void *context);
    void *context;
};

/* Adopts what an earlier supervisor left: it starts a daemon that should be running, and removes any other
 * leftovers. */
struct mps_daemon *mps_daemon_new(const struct mps_env *env, const char *device);
/* Kills its processes, and leaves its directories and its record to the next supervisor. Callbacks are
 * dropped. */
void mps_daemon_free(struct mps_daemon *daemon);
const char *mps_daemon_device(const struct mps_daemon *daemon);
bool mps_daemon_is_single_user(const struct mps_daemon *daemon);

/* As mps_ensure and mps_stop promise. `done` may run at once, and must not call back. */
void mps_daemon_ensure(struct mps_daemon *daemon, const struct mps_limits *limits, mps_done_fn *done,
                       void *context);
void mps_daemon_stop(struct mps_daemon *daemon, mps_done_fn *done, void *context);
