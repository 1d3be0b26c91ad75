#include "nvml/call.h"

#include "driver/own_version.h"
#include "nvml/session.h"

#include <string.h>

enum {
    HANDLE_TAG = 0x6e76
};

void *handle_of(enum call_flags kind, struct target target)
{
    uintptr_t bits = (uintptr_t)HANDLE_TAG << 32 | (uintptr_t)kind << 24 | (uintptr_t)target.slot << 16 |
                     (uintptr_t)(target.gi + 1) << 8 | (uintptr_t)(target.ci + 1);

    return (void *)bits;
}

bool handle_target(const void *handle, unsigned kinds, struct target *out)
{
    uintptr_t bits = (uintptr_t)handle;
    struct target target = {(uint8_t)(bits >> 16), (uint8_t)(bits >> 8) - 1, (uint8_t)bits - 1};

    if (bits >> 32 != HANDLE_TAG || !(bits >> 24 & kinds & (ON_DEVICE | ON_GI | ON_CI)) ||
        target.slot >= MAX_CARDS)
        return false;
    *out = target;
    return true;
}

static nvmlReturn_t check(struct call *call, unsigned flags)
{
    if (!call->state.loaded)
        return NVML_ERROR_DRIVER_NOT_LOADED;
    if (!streq(own_version(), call->state.module_version))
        return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    if (flags == ON_SYSTEM)
        return NVML_SUCCESS;
    if (call->target.slot == NONE)
        return NVML_ERROR_INVALID_ARGUMENT;
    if (session_lost(&call->state, call->target.slot))
        return NVML_ERROR_GPU_IS_LOST;
    if (!state_has(&call->state, call->target))
        return NVML_ERROR_INVALID_ARGUMENT;
    call->card = &call->state.cards[call->target.slot];
    call->model = model_of(call->card);
    return flags & NEEDS_MIG_MODE && !call->card->mig ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static nvmlReturn_t admit(struct call *call, const char *name, unsigned flags)
{
    if (!session_is_open())
        return NVML_ERROR_UNINITIALIZED;
    call->outcome = fault_enter(name, call->target.slot, &call->state);
    if (call->outcome.error)
        return call->outcome.error;
    if (flags & CHANGES && store_begin(&call->transaction, true, &call->state) < 0)
        return NVML_ERROR_NO_PERMISSION;
    return check(call, flags);
}

void call_begin(struct call *call, const char *name, const void *handle, unsigned flags)
{
    call->outcome = (struct fault_outcome){0};
    call->transaction = NO_TURN;
    call->target = whole_card(NONE);
    handle_target(handle, flags, &call->target);
    call->refusal = admit(call, name, flags);
}

void call_end(struct call *call)
{
    if (call->transaction.writable && !call->refusal)
        store_commit(&call->transaction, &call->state);
    store_end(&call->transaction);
    fault_leave(&call->outcome);
}

nvmlReturn_t copy_text(char *buffer, unsigned size, const char *text)
{
    if (strlen(text) >= size)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(buffer, text, strlen(text) + 1);
    return NVML_SUCCESS;
}
