#include "driver/compute.h"

#include "driver/access.h"
#include "driver/mig.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BRANCH_WITH_SEVERAL_SLICES = 570,
    FIRST_BRANCH_WITH_60_CLIENTS = 590,
};

CUresult compute_driver(const struct state *state)
{
    nvmlReturn_t status = access_driver(state);

    if (status)
        return status == NVML_ERROR_DRIVER_NOT_LOADED ? CUDA_ERROR_NO_DEVICE
                                                      : CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    for (const struct card *card = state->cards; card < state->cards + MAX_CARDS; card++)
        if (card->present && access_target(state, whole_card((int)(card - state->cards))) &&
            (card->registration == REGISTRATION_NOT_STARTED ||
             card->registration == REGISTRATION_IN_PROGRESS))
            return CUDA_ERROR_SYSTEM_NOT_READY;
    return access_uvm() ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

void compute_reachable(const struct state *state, struct devices *out)
{
    int slots[MAX_CARDS];
    unsigned cards = access_enumerate(state, slots);

    out->count = 0;
    for (const int *slot = slots; slot < slots + cards; slot++) {
        struct target targets[MAX_MIG_DEVICES] = {whole_card(*slot)};
        unsigned count = state->cards[*slot].mig ? mig_devices(state, *slot, targets) : 1;

        for (unsigned i = 0; i < count && !state->cards[*slot].lost; i++)
            if (out->count < MAX_DEVICES && access_target(state, targets[i]))
                out->items[out->count++] = targets[i];
    }
}

/* A name is an ordinal or the start of a UUID. A card in MIG mode stands for its first instance. */
static int find_device(const struct state *state, const struct devices *devices, const char *name)
{
    size_t length = strlen(name);
    unsigned ordinal;

    if (parse_number(name, MAX_DEVICES, &ordinal))
        return ordinal < devices->count ? (int)ordinal : NONE;
    for (unsigned i = 0; i < devices->count && length > strlen("GPU-"); i++)
        if (strncmp(name, UUID_TEXT(state, devices->items[i]), length) == 0 ||
            strncmp(name, UUID_TEXT(state, whole_card(devices->items[i].slot)), length) == 0)
            return (int)i;
    return NONE;
}

/* The list ends, with no complaint, at the first name that is not a device's. */
static CUresult keep_named(const struct state *state, struct devices *devices, const char *list)
{
    CLEANUP(free_text) char *copy = strdup(list);
    struct devices all = *devices;
    uint64_t taken = 0;
    int found;

    devices->count = 0;
    for (char *rest = copy; rest && (found = find_device(state, &all, strsep(&rest, ","))) != NONE;) {
        if (taken >> found & 1)
            return CUDA_ERROR_INVALID_DEVICE;
        taken |= (uint64_t)1 << found;
        devices->items[devices->count++] = all.items[found];
    }
    return CUDA_SUCCESS;
}

static void keep_one_per_gpu_instance(struct devices *devices)
{
    unsigned seen[MAX_CARDS] = {0}, kept = 0;

    for (unsigned i = 0; i < devices->count; i++) {
        struct target target = devices->items[i];
        if (!(seen[target.slot] >> (target.gi + 1) & 1))
            devices->items[kept++] = target;
        seen[target.slot] |= 1U << (target.gi + 1);
    }
    devices->count = kept;
}

static void keep_first_slice_alone(struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++)
        if (devices->items[i].gi != NONE) {
            devices->items[0] = devices->items[i];
            devices->count = 1;
        }
}

CUresult compute_choose(const struct state *state, struct devices *devices)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    CUresult result = list ? keep_named(state, devices, list) : CUDA_SUCCESS;

    if (result)
        return result;
    if (state_branch(state) < FIRST_BRANCH_WITH_SEVERAL_SLICES)
        keep_first_slice_alone(devices);
    else
        keep_one_per_gpu_instance(devices);
    return devices->count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

uint64_t compute_free_memory(const struct state *state, struct target target)
{
    return (target_memory_mib(state, target) - target_reserved_mib(state, target)) * MIB -
           lease_memory(state, target);
}

/* The mode binds an MPS server, and not its clients. */
static bool mode_admits(const struct state *state, const struct lease *lease)
{
    const struct card *card = &state->cards[lease->target.slot];

    if (card->mig || lease->kind == LEASE_MPS_CLIENT || card->compute_mode == NVML_COMPUTEMODE_DEFAULT)
        return true;
    return card->compute_mode == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS && !lease_any(state, lease->target);
}

/* A slice has its part of the card's. */
static bool has_room_for_client(const struct state *state, struct target target)
{
    unsigned limit = state_branch(state) < FIRST_BRANCH_WITH_60_CLIENTS ? 48 : 60, clients = 0;
    struct leases leases;

    if (target.gi != NONE)
        limit = limit * mig_device_profile(state, target).slices /
                model_of(&state->cards[target.slot])->compute_slices;
    lease_list(state, target, &leases);
    for (unsigned i = 0; i < leases.count; i++)
        clients += leases.items[i].kind == LEASE_MPS_CLIENT;
    return clients < limit;
}

CUresult compute_open(const struct state *state, const struct lease *lease, struct holding *out)
{
    const struct card *card = &state->cards[lease->target.slot];

    if (!state_has(state, lease->target) || card->mig != (lease->target.gi != NONE) || card->lost ||
        !mode_admits(state, lease))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (lease->kind == LEASE_MPS_CLIENT && !has_room_for_client(state, lease->target))
        return CUDA_ERROR_MPS_MAX_CLIENTS_REACHED;
    if (lease->amount > compute_free_memory(state, lease->target) || lease_take(state, lease, out) < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

/* A program's own fault is taken to be some other process's, which matters only to those who share its MPS
 * server. */
static CUresult harm_of(const struct event *event, bool mps)
{
    static const struct {
        unsigned xid;
        CUresult result;
        bool only_mps;
    } harms[] = {
        {13, CUDA_ERROR_LAUNCH_FAILED, true},      {31, CUDA_ERROR_LAUNCH_FAILED, true},
        {48, CUDA_ERROR_ECC_UNCORRECTABLE, false}, {79, CUDA_ERROR_UNKNOWN, false},
        {95, CUDA_ERROR_ECC_UNCORRECTABLE, false},
    };

    if (event->type == nvmlEventTypeDoubleBitEccError)
        return CUDA_ERROR_ECC_UNCORRECTABLE;
    for (size_t i = 0; i < COUNT_OF(harms) && event->type == nvmlEventTypeXidCriticalError; i++)
        if (event->data == harms[i].xid && (mps || !harms[i].only_mps))
            return harms[i].result;
    return CUDA_SUCCESS;
}

bool compute_is_gone(const struct state *born, const struct state *state, struct target target)
{
    const struct card *card = &state->cards[target.slot];

    return !state_has(state, target) || card->lost || card->epoch != born->cards[target.slot].epoch;
}

CUresult compute_fate(const struct state *born, const struct state *state, struct target target, bool mps)
{
    unsigned news = state->event_count - born->event_count;

    if (compute_is_gone(born, state, target))
        return CUDA_ERROR_UNKNOWN;
    for (unsigned age = 1; age <= news && age <= MAX_EVENTS; age++) {
        const struct event *event = &state->events[(state->event_count - age) % MAX_EVENTS];
        if (event->slot == target.slot && (event->gi == NONE || event->gi == target.gi) &&
            (event->ci == NONE || event->ci == target.ci) && harm_of(event, mps))
            return harm_of(event, mps);
    }
    return CUDA_SUCCESS;
}
