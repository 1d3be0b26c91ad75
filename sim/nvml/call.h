/* What every NVML function starts and ends with: handles, the session, faults, and the state. */
#pragma once

#include "driver/fault.h"
#include "driver/store.h"

enum call_flags {
    /* The kinds of handle that a function takes. */
    ON_CARD = 1 << 0,
    ON_MIG_DEVICE = 1 << 1,
    ON_GI = 1 << 2,
    ON_CI = 1 << 3,
    ON_DEVICE = ON_CARD | ON_MIG_DEVICE,
    ON_SYSTEM = 0,

    CHANGES = 1 << 4, /* the state is committed when the function returns */
    NEEDS_MIG_MODE = 1 << 5,
};

struct call {
    nvmlReturn_t refusal;
    struct state state;
    struct target target;
    struct card *card;
    const struct model *model;
    struct fault_outcome outcome;
    struct transaction transaction;
};

/* Declares `call`, or returns from the function with the reason why it cannot go ahead. */
#define CALL(handle, flags, arguments_valid)                                                                 \
    CLEANUP(call_end) struct call call;                                                                      \
    call_begin(&call, __func__, handle, flags);                                                              \
    if (call.refusal)                                                                                        \
        return call.refusal;                                                                                 \
    if (!(arguments_valid))                                                                                  \
    return NVML_ERROR_INVALID_ARGUMENT

void call_begin(struct call *call, const char *name, const void *handle, unsigned flags);
void call_end(struct call *call);

/* A handle names a position, so one that is kept past a destroy comes to name the next instance there. */
void *handle_of(enum call_flags kind, struct target target);
/* False unless `handle` is of one of the `kinds`. */
bool handle_target(const void *handle, unsigned kinds, struct target *out);

nvmlReturn_t copy_text(char *buffer, unsigned size, const char *text);
