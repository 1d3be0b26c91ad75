/* What cuInit settles for the life of the process, and what every other function starts with. */
#pragma once

#include "driver/compute.h"
#include "driver/fault.h"

struct session {
    struct devices devices;
    struct state born;
};

extern struct session session;

struct call {
    CUresult refusal;
    struct state state;
    struct target target;
    struct fault_outcome outcome;
};

/* Declares `call`, or returns from the function with the reason why it cannot go ahead. Threads go ahead one
 * at a time. */
#define CALL(device, arguments_valid)                                                                        \
    CLEANUP(call_end) struct call call;                                                                      \
    call_begin(&call, __func__, device);                                                                     \
    if (call.refusal)                                                                                        \
        return call.refusal;                                                                                 \
    if (!(arguments_valid))                                                                                  \
    return CUDA_ERROR_INVALID_VALUE

void call_begin(struct call *call, const char *name, CUdevice device);
void call_end(struct call *call);
