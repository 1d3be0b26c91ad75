#include "cuda/session.h"

#include "cuda/mps_client.h"
#include "driver/own_version.h"
#include "driver/store.h"

#include <pthread.h>

struct session session;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static _Atomic CUresult outcome = CUDA_ERROR_NOT_INITIALIZED;

static CUresult open_session(void)
{
    if (store_find() < 0)
        return CUDA_ERROR_NO_DEVICE;

    CLEANUP(fault_leave) struct fault_outcome fault = fault_enter("cuInit", NONE, &session.born);
    CUresult result = fault.error ? fault.error : compute_driver(&session.born);
    if (result)
        return result;
    compute_reachable(&session.born, &session.devices);
    if (session.devices.count > 0 && (result = mps_client_join(&session.born, &session.devices)))
        return result;
    store_read(&session.born);
    result = compute_choose(&session.born, &session.devices);
    mps_client_read_limits(&session.born, &session.devices);
    return result;
}

static void initialise(void)
{
    outcome = open_session();
}

/* As with the real library, a failure is permanent: the process has to start again. */
EXPORT CUresult cuInit(unsigned flags)
{
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_once(&once, initialise);
    return outcome;
}

static CUresult admit(struct call *call, const char *name, CUdevice device)
{
    if (outcome)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (device < 0 || (unsigned)device >= session.devices.count)
        return CUDA_ERROR_INVALID_DEVICE;
    call->target = session.devices.items[device];
    call->outcome = fault_enter(name, call->target.slot, &call->state);
    return call->outcome.error;
}

void call_begin(struct call *call, const char *name, CUdevice device)
{
    call->outcome = (struct fault_outcome){0};
    call->refusal = admit(call, name, device);
    pthread_mutex_lock(&lock);
}

void call_end(struct call *call)
{
    pthread_mutex_unlock(&lock);
    fault_leave(&call->outcome);
}

/* It needs no cuInit. */
EXPORT CUresult cuDriverGetVersion(int *version)
{
    struct state state = {0};

    if (!version)
        return CUDA_ERROR_INVALID_VALUE;
    format_into(state.module_version, sizeof state.module_version, "%s", own_version());
    *version = state_cuda_version(&state);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAMED(word, value) {CUDA_ERROR_##word, "CUDA_ERROR_" #word},
    static const struct {
        CUresult error;
        const char *name;
    } names[] = {{CUDA_SUCCESS, "CUDA_SUCCESS"}, CUDA_ERRORS(NAMED)};

    *name = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].error == error)
            *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
