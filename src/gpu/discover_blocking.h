/* Discovery for a command that lists the cards once and exits. */
#pragma once

#include "gpu/gpu.h"

/* Blocks, on a loop of its own. Failures are as for gpu_discover. */
int gpu_discover_blocking(const char *driver_root, struct inventory *out, struct error *err);

/* Frees `gpu` once its worker has ended, running `loop` meanwhile for at most a second. */
void gpu_finish(struct gpu *gpu, struct event_base *loop);
