/* What gpu.c and the worker say to each other on their channel. Both are the same binary.
 *
 *   {"ask": "discover"}                                  {"driverVersion", "cudaVersion", "cards"}
 *   {"ask": "act", "uuid", "action", "knownProfiles"}    {"card"}
 *   {"ask": "measure", "uuid", "sinceLast"}              {"load"}
 *   {"ask": "limit", "uuid", "cgroup", "mib"}            {}
 *   {"ask": "xid"}                                       {"uuid", "xid", "slice"}, when there is one
 *   {"ask": "ping"}                                      {}
 *
 * A failure adds "failure" and "code". The channel's own "error" would hide the card that comes with it. */
#pragma once

#include "base/fields.h"

/* A code beside those of `enum gpu_failure`: NVML's view dates from when it was loaded, and no longer
 * holds. */
#define WORKER_OUTDATED 100

extern const struct field action_fields[];

/* How long one NVML call may take: 15 s, or $GPUCARVE_NVML_DEADLINE_MS. */
int64_t nvml_deadline_ms(void);
