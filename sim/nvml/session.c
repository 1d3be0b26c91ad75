#include "nvml/session.h"

#include "driver/access.h"
#include "driver/lease.h"
#include "driver/mig.h"
#include "driver/own_version.h"
#include "driver/status.h"
#include "nvml/call.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    atomic_uint references;
    int control;
    unsigned count;
    int slots[MAX_CARDS];         /* by index */
    struct uuid uuids[MAX_CARDS]; /* by slot */
} session;

bool session_is_open(void)
{
    return session.references > 0;
}

int session_index(int slot)
{
    for (unsigned i = 0; i < session.count; i++)
        if (session.slots[i] == slot)
            return (int)i;
    return NONE;
}

bool session_lost(const struct state *state, int slot)
{
    const struct card *card = &state->cards[slot];

    return !card->present || card->lost || memcmp(&card->uuid, &session.uuids[slot], sizeof card->uuid) != 0;
}

static nvmlReturn_t open_session(unsigned flags)
{
    struct state state;
    TURN(transaction);

    store_repair();
    if (store_begin(&transaction, false, &state) < 0)
        return NVML_ERROR_DRIVER_NOT_LOADED;
    nvmlReturn_t status = access_driver(&state);
    if (status)
        return status;
    session.count = access_enumerate(&state, session.slots);
    if (session.count == 0 && !(flags & NVML_INIT_FLAG_NO_GPUS))
        return NVML_ERROR_DRIVER_NOT_LOADED;
    for (int slot = 0; slot < MAX_CARDS; slot++)
        session.uuids[slot] = state.cards[slot].uuid;
    if (lease_open_nvml(&state, session.slots, session.count) < 0)
        return NVML_ERROR_UNKNOWN;
    session.control = access_open_control();
    return NVML_SUCCESS;
}

static nvmlReturn_t initialise(const char *name, unsigned flags)
{
    struct state state;

    pthread_mutex_lock(&lock);
    bool found = session_is_open() || store_find() == 0;
    pthread_mutex_unlock(&lock);
    if (!found)
        return NVML_ERROR_DRIVER_NOT_LOADED;

    CLEANUP(fault_leave) struct fault_outcome outcome = fault_enter(name, NONE, &state);
    if (outcome.error)
        return outcome.error;
    pthread_mutex_lock(&lock);
    nvmlReturn_t status = session_is_open() ? NVML_SUCCESS : open_session(flags);
    session.references += status == NVML_SUCCESS;
    pthread_mutex_unlock(&lock);
    return status;
}

EXPORT nvmlReturn_t nvmlInit_v2(void)
{
    return initialise(__func__, 0);
}

EXPORT nvmlReturn_t nvmlInitWithFlags(unsigned flags)
{
    return initialise(__func__, flags);
}

/* It works after the driver has changed, as closing a file does. */
EXPORT nvmlReturn_t nvmlShutdown(void)
{
    struct state state;

    if (!session_is_open())
        return NVML_ERROR_UNINITIALIZED;
    CLEANUP(fault_leave) struct fault_outcome outcome = fault_enter(__func__, NONE, &state);
    if (outcome.error)
        return outcome.error;
    pthread_mutex_lock(&lock);
    if (session_is_open() && --session.references == 0) {
        lease_close_nvml();
        close_fd(&session.control);
    }
    pthread_mutex_unlock(&lock);
    return NVML_SUCCESS;
}

EXPORT const char *nvmlErrorString(nvmlReturn_t result)
{
    return status_text(result);
}

EXPORT nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
    CALL(NULL, ON_SYSTEM, version);
    return copy_text(version, length, call.state.module_version);
}

EXPORT nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned length)
{
    CALL(NULL, ON_SYSTEM, version);
    return copy_text(version, length, FORMAT("%d.%s", state_cuda_version(&call.state) / 1000, own_version()));
}

EXPORT nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version)
{
    CALL(NULL, ON_SYSTEM, version);
    *version = state_cuda_version(&call.state);
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version)
    __attribute__((alias("nvmlSystemGetCudaDriverVersion")));

EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    CALL(NULL, ON_SYSTEM, count);
    *count = session.count;
    return NVML_SUCCESS;
}

/* A call on the card itself, so that a fault on one card spares the others. */
EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    nvmlDevice_t handle = index < session.count ? handle_of(ON_CARD, whole_card(session.slots[index])) : NULL;

    CALL(handle, ON_CARD, device);
    *device = handle;
    return NVML_SUCCESS;
}

/* The search walks the cards in order, and a lost one ends it. */
EXPORT nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    CALL(NULL, ON_SYSTEM, uuid && device);
    for (unsigned i = 0; i < session.count; i++) {
        struct target targets[1 + MAX_MIG_DEVICES] = {whole_card(session.slots[i])};
        if (session_lost(&call.state, session.slots[i]))
            return NVML_ERROR_GPU_IS_LOST;
        unsigned count = 1 + mig_devices(&call.state, session.slots[i], targets + 1);
        for (unsigned n = 0; n < count; n++) {
            if (!streq(uuid, UUID_TEXT(&call.state, targets[n])))
                continue;
            if (!access_target(&call.state, targets[n]) && !access_monitor())
                return NVML_ERROR_NO_PERMISSION;
            *device = handle_of(n == 0 ? ON_CARD : ON_MIG_DEVICE, targets[n]);
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvmlDevice_t *device)
{
    CALL(NULL, ON_SYSTEM, bus_id && device);
    for (unsigned i = 0; i < session.count; i++) {
        if (!card_has_bus_id(&call.state, session.slots[i], bus_id))
            continue;
        if (session_lost(&call.state, session.slots[i]))
            return NVML_ERROR_GPU_IS_LOST;
        *device = handle_of(ON_CARD, whole_card(session.slots[i]));
        return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}
