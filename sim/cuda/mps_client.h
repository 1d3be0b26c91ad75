/* This process as a client of MPS. */
#pragma once

#include "driver/mps.h"

/* If a control daemon answers, replaces `devices` with those of its server. If none does, that is no error:
 * the process runs without MPS, and no limit applies. It may wait for another user's clients to leave. */
CUresult mps_client_join(const struct state *state, struct devices *devices);
/* Reads the limits in the environment. `visible` are the devices that are left after CUDA_VISIBLE_DEVICES. */
void mps_client_read_limits(const struct state *state, const struct devices *visible);
bool mps_client_joined(void);

/* The lower of the daemon's limit and the environment's. Zero is none. */
unsigned mps_client_memory_mib(CUdevice ordinal, struct target target);
double mps_client_compute_percent(void);

/* Whether the server still serves this client. */
CUresult mps_client_check(const struct state *state, struct target target);
