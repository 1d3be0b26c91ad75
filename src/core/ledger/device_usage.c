#include "core/ledger/device_usage.h"

#include <sys/param.h>

static struct pod_device *device_of_piece(const pod_devices *devices, const struct piece *piece)
{
    VEC_FOREACH(device, devices)
        if (streq(device->card, piece->card) && place_equal(&device->place, &piece->place))
            return device;
    return NULL;
}

pod_devices pod_devices_of(const struct node_pod *pod, uint64_t member_mib, struct grant *const *grants,
                           size_t count)
{
    pod_devices devices = {0};

    for (struct grant *const *grant = grants; count && grant < grants + count; grant++)
        VEC_FOREACH(piece, &(*grant)->pieces) {
            if (piece->role != ROLE_WORK || !node_pod_has_grant(pod, *grant))
                continue;

            struct pod_device *device = device_of_piece(&devices, piece);

            if (!device)
                device = VEC_PUSH(&devices, {.card = piece->card, .place = piece->place});
            device->mps |= piece->sharing == SHARING_MPS;
            if (piece_has_size(*grant, piece))
                device->size_mib += (*grant)->group && member_mib ? MIN(member_mib, piece->cap.memory_mib)
                                                                  : piece->cap.memory_mib;
        }
    return devices;
}

void traced_reading_clear(struct traced_reading *reading)
{
    VEC_FOREACH(process, &reading->processes)
        free(process->pod_uid);
    VEC_FREE(&reading->processes);
    utilization_clear(&reading->utilization);
}

static struct device_usage doubted(struct device_usage usage, const char *doubt)
{
    usage.activity = ACTIVITY_UNKNOWN;
    usage.doubt = doubt;
    return usage;
}

struct device_usage device_usage_of(const char *pod_uid, const struct pod_device *device,
                                    const struct card *card, const struct traced_reading *reading)
{
    const struct place *place = &device->place;
    const struct slice *slice =
        card && place->sliced ? card_slice(card, place->profile_id, place->start) : NULL;
    struct device_usage usage = {0};

    if (!card || !reading || (place->sliced && !slice))
        return doubted(usage, "its card does not answer");

    const struct utilization *utilization = &reading->utilization;
    int slice_id = slice ? (int)slice->id : -1, percent = utilization_percent(utilization, slice_id);
    bool own_work = false, neighbour = false, neighbour_works = false, other_work = false;
    bool hidden = !utilization->tells_processes || utilization->hides_processes;

    VEC_FOREACH(process, &reading->processes) {
        if (process->use.slice_id != slice_id)
            continue;
        if (streq(process->pod_uid, pod_uid)) {
            usage.used_mib += (uint64_t)MAX(process->use.used_mib, 0);
            usage.processes++;
            own_work |= process->use.percent > 0;
            continue;
        }
        hidden |= process->hidden;
        neighbour |= process->pod_uid != NULL;
        neighbour_works |= process->pod_uid && process->use.percent > 0;
        other_work |= !process->pod_uid && process->use.percent > 0;
    }
    if (percent == UTILIZATION_UNKNOWN)
        return doubted(usage,
                       slice ? "the driver reports no work of this slice, which takes a Hopper card or later"
                             : "the driver reports no work of this card's processes");
    if (percent == 0)
        return usage;
    if (own_work || !neighbour) {
        usage.activity = ACTIVITY_WORKING;
        return usage;
    }
    if (hidden)
        return doubted(usage, "its device is at work, and not every process there can be traced to a pod");
    /* NVML tells no MPS client's own work, nor that of any process in MIG mode. */
    if (usage.processes && (device->mps || !neighbour_works || other_work))
        return doubted(usage,
                       "it shares a device that is at work, and the driver does not tell whose work that is");
    return usage;
}
