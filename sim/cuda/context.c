/* Primary contexts, and the memory that they hold. It is counted, and nothing is stored in it. */
#include "cuda/mps_client.h"
#include "cuda/session.h"
#include "driver/cgroup.h"
#include "driver/store.h"

#include <stdlib.h>

/* What a context takes for itself. It counts against an MPS limit. */
#define CONTEXT_BYTES (92 * MIB)

struct allocation {
    struct allocation *next;
    CUdeviceptr pointer;
    uint64_t bytes;
};

struct CUctx_st {
    unsigned references;
    CUresult fate; /* the first error stays */
    struct holding holding;
    struct state born;
    uint64_t bytes, limit;
    struct allocation *allocations;
};

static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local CUcontext current;

static CUresult check(CUcontext context, const struct call *call)
{
    if (!context || context->references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!context->fate)
        context->fate = compute_fate(&context->born, &call->state, call->target, mps_client_joined());
    if (!context->fate)
        context->fate = mps_client_check(&call->state, call->target);
    return context->fate;
}

/* As CALL, for a function that works on the current context. */
#define CALL_IN_CONTEXT(arguments_valid)                                                                     \
    CALL(current ? (CUdevice)(current - contexts) : 0, arguments_valid);                                     \
    if ((call.refusal = check(current, &call)))                                                              \
    return call.refusal

static CUresult open_context(CUdevice device, struct call *call)
{
    struct lease lease = {
        .kind = mps_client_joined() ? LEASE_MPS_CLIENT : LEASE_CUDA,
        .target = call->target,
        .amount = CONTEXT_BYTES,
        .memory_limit_mib = mps_client_memory_mib(device, call->target),
        .compute_percent = (unsigned)mps_client_compute_percent(),
        /* No kernel can be launched here, so a program says by this variable that it would launch none. */
        .idle = getenv("GPUCARVE_SIM_IDLE") != NULL,
    };
    CUcontext context = &contexts[device];
    TURN(transaction);

    if (store_begin(&transaction, false, &call->state) < 0)
        return CUDA_ERROR_UNKNOWN;
    *context = (struct CUctx_st){.born = call->state,
                                 .bytes = lease.amount,
                                 .limit = lease.memory_limit_mib ? lease.memory_limit_mib * MIB : UINT64_MAX};
    lease.cgroup = cgroup_of_self(&call->state, call->target).key;
    if (context->bytes > context->limit || context->bytes > cgroup_room(&call->state, call->target))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = mps_client_check(&call->state, call->target);
    return result ? result : compute_open(&call->state, &lease, &context->holding);
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL(device, context);
    CUresult result = contexts[device].references ? CUDA_SUCCESS : open_context(device, &call);
    if (result)
        return result;
    *context = &contexts[device];
    (*context)->references++;
    return CUDA_SUCCESS;
}

static void drop_allocation(struct allocation **link)
{
    struct allocation *allocation = *link;

    *link = allocation->next;
    free(allocation);
}

EXPORT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CALL(device, true);
    CUcontext context = &contexts[device];
    if (context->references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->references > 0)
        return CUDA_SUCCESS;
    while (context->allocations)
        drop_allocation(&context->allocations);
    close_fd(&context->holding.fd);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context)
{
    CALL(0, true);
    if (context && (context < contexts || context >= contexts + MAX_DEVICES))
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void)
{
    CALL_IN_CONTEXT(true);
    return CUDA_SUCCESS;
}

static uint64_t room(const struct call *call)
{
    uint64_t on_device = compute_free_memory(&call->state, call->target);
    uint64_t allowed = current->limit - current->bytes;
    uint64_t in_cgroup = cgroup_room(&call->state, call->target);

    allowed = in_cgroup < allowed ? in_cgroup : allowed;
    return allowed < on_device ? allowed : on_device;
}

static CUresult set_bytes(uint64_t bytes)
{
    if (lease_set_amount(&current->holding, bytes) < 0)
        return CUDA_ERROR_UNKNOWN;
    current->bytes = bytes;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    static CUdeviceptr next_pointer = (CUdeviceptr)1 << 46;
    struct allocation *allocation;

    CALL_IN_CONTEXT(pointer && bytes > 0);
    TURN(transaction);
    if (store_begin(&transaction, false, &call.state) < 0)
        return CUDA_ERROR_UNKNOWN;
    if (lease_set_cgroup(&current->holding, cgroup_of_self(&call.state, call.target).key) < 0)
        return CUDA_ERROR_UNKNOWN;
    if (bytes > room(&call) || !(allocation = malloc(sizeof *allocation)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *allocation = (struct allocation){current->allocations, next_pointer, bytes};
    current->allocations = allocation;
    *pointer = next_pointer;
    next_pointer += (bytes + MIB - 1) / MIB * MIB;
    return set_bytes(current->bytes + bytes);
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    CALL_IN_CONTEXT(true);
    for (struct allocation **link = &current->allocations; *link; link = &(*link)->next)
        if ((*link)->pointer == pointer) {
            uint64_t left = current->bytes - (*link)->bytes;
            drop_allocation(link);
            return set_bytes(left);
        }
    return CUDA_ERROR_INVALID_VALUE;
}

EXPORT CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    CALL_IN_CONTEXT(available && total);
    *available = room(&call);
    *total = cgroup_total(&call.state, call.target);
    return CUDA_SUCCESS;
}
