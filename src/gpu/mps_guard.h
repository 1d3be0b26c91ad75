/* A stand-in for an MPS control daemon that is down, which makes new CUDA processes fail.
 *
 * If nothing listens on the daemon's socket, libcuda runs the process without MPS, and so without its limits.
 * If the listener sends the daemon's greeting and then hangs up, cuInit fails with error 805 instead. NVIDIA
 * does not document this; tests/cli/test_real_mps.py checks it against the real library. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct mps_guard;

/* Whether a daemon, or a guard, listens in that pipe directory. */
bool mps_pipe_has_listener(const char *pipe_dir);

/* Takes the place of the socket in `pipe_dir`. A control daemon that starts later takes it back. */
int mps_guard_new(struct event_base *loop, const char *pipe_dir, struct mps_guard **out, struct error *err);
/* Takes NULL. */
void mps_guard_free(struct mps_guard *guard);
