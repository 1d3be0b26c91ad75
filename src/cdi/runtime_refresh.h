/* Makes the processes that watch a spec directory read it again. Most are runtimes that cache specs, such
 * as containerd, Docker and CRI-O. Each of those delays new containers while it reads. */
#pragma once

#include "cdi/spec_dir.h"

/* Announces the spec, and returns once each of them has read `spec`, or a copy written after this call began.
 * After `deadline_ms` it fails, naming the runtimes that have not. A watcher that is no known runtime may
 * never read, so it gets less time and only a warning. Only root sees the processes of others. */
int runtimes_refresh(const struct spec_dir *dir, const char *spec, int64_t deadline_ms, struct error *err);
