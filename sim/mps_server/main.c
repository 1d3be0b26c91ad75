/* nvidia-cuda-mps-server: holds a context on each of its devices, for as long as it lives. It outlives a
 * control daemon that is killed. */
#include "driver/fault.h"
#include "driver/mps.h"
#include "driver/store.h"

#include <unistd.h>

/* On each device. An estimate: NVIDIA documents no figure. */
#define SERVER_BYTES (30 * MIB)

static CUresult open_devices(struct state *state, struct devices *devices)
{
    if (store_find() < 0)
        return CUDA_ERROR_NO_DEVICE;

    CLEANUP(fault_leave) struct fault_outcome outcome = fault_enter("nvidia-cuda-mps-server", NONE, state);
    TURN(transaction);
    if (outcome.error || store_begin(&transaction, false, state) < 0)
        return outcome.error ? outcome.error : CUDA_ERROR_UNKNOWN;

    compute_reachable(state, devices);
    CUresult result = compute_driver(state);
    if (!result)
        result = compute_choose(state, devices);
    for (unsigned i = 0; !result && i < devices->count; i++) {
        struct lease lease = {.kind = LEASE_MPS_SERVER, .target = devices->items[i], .amount = SERVER_BYTES};
        result = compute_open(state, &lease, &(struct holding){0});
    }
    return result;
}

static bool has_devices(const struct state *born, const struct state *state, const struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++)
        if (compute_is_gone(born, state, devices->items[i]))
            return false;
    return !mps_outlived(born, state);
}

int main(void)
{
    struct mps_welcome welcome = {.server = process_self(), .shared_memory = mps_shared_memory()};
    struct state born, state;

    if (isatty(STDOUT_FILENO))
        fail(1, "The MPS server is started by nvidia-cuda-mps-control");
    welcome.result = open_devices(&born, &welcome.devices);
    if (welcome.result)
        mps_log("server.log", "Other", "Failed to start : CUDA error %d", welcome.result);
    if (write(STDOUT_FILENO, &welcome, sizeof welcome) != sizeof welcome || welcome.result)
        return 1;

    mps_log("server.log", "Server", "Server has started");
    for (;;) {
        unsigned generation = store_read(&state);
        if (!has_devices(&born, &state, &welcome.devices))
            break;
        store_wait(generation, UINT32_MAX);
    }
    mps_log("server.log", "Server", "A device has gone; exiting");
    return 1;
}
