/* The rules for CUDA's devices and contexts, which libcuda and the MPS server share. */
#pragma once

#include "cuda/abi.h"
#include "driver/lease.h"

enum {
    MAX_DEVICES = 64
};

/* By ordinal. */
struct devices {
    unsigned count;
    struct target items[MAX_DEVICES];
};

/* Whether CUDA can start in this process. */
CUresult compute_driver(const struct state *state);
/* The cards outside MIG mode, and the compute instances, whose nodes this process has. */
void compute_reachable(const struct state *state, struct devices *out);
/* Keeps those that CUDA_VISIBLE_DEVICES names, in its order, and that one process may use together. */
CUresult compute_choose(const struct state *state, struct devices *devices);

/* Bytes that are left on the device, whatever limit the process has. */
uint64_t compute_free_memory(const struct state *state, struct target target);
/* Takes the lease of a new context, if the compute mode and the memory allow it. Call it within a
 * transaction. */
CUresult compute_open(const struct state *state, const struct lease *lease, struct holding *out);
/* Whether the device has left, or been reset, since the state was `born`. */
bool compute_is_gone(const struct state *born, const struct state *state, struct target target);
/* The error that a context now returns, given the faults and resets since the state was `born`. */
CUresult compute_fate(const struct state *born, const struct state *state, struct target target, bool mps);
