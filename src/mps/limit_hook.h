/* The OCI hook that has a share's memory limit put on its container's cgroup. It runs at createRuntime: on
 * the host, after the cgroup is made and before the container's program starts. It reads the runtime's state
 * and config.json, and no file of the image. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* `words` are the claim's UID, the card's UUID and the limit in MiB. The state is on standard input.
 *
 * It fails only for bad input. If the limit cannot be set now, the container starts under MPS's limit for
 * each process, since a failed hook would end a pod that is not restarted. */
int limit_hook_run(const char *run_dir, const strings *words, struct error *err);
