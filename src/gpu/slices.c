#include "gpu/device.h"

#include "gpu/gpu.h"

/* Newer drivers have one more than nvml_abi.h knows. */
#define COMPUTE_PROFILE_KINDS (NV_COMPUTE_INSTANCE_PROFILE_COUNT + 1)

struct listing {
    unsigned count;
    nvml_gpu_instance handles[NVML_LIST_LIMIT];
    nvml_gpu_instance_info infos[NVML_LIST_LIMIT];
};

/* What a slice holds, and what would fill it. */
struct contents {
    unsigned count;
    nvml_compute_instance instances[COMPUTE_PROFILE_KINDS * NVML_LIST_LIMIT];
    nvml_compute_profile largest;
};

/* A slice with no compute instance is no MIG device, so only this listing finds it. */
static int list_slices(const struct device *device, unsigned profile_id, struct listing *out,
                       struct error *err)
{
    out->count = 0;
    if (device->card.mig != MIG_ON)
        return 0;

    unsigned status = NVML(DeviceGetGpuInstances, device->handle, profile_id, out->handles, &out->count);

    if (status == NV_ERROR_NOT_SUPPORTED && device->card.virtualization == VIRTUALIZATION_VGPU)
        return 0;
    if (nvml_check(status, err) < 0)
        return -1;
    for (unsigned i = 0; i < out->count; i++)
        if (NVML_NEED(err, GpuInstanceGetInfo, out->handles[i], &out->infos[i]) < 0)
            return -1;
    return 0;
}

/* `*out` is NULL if there is none. */
static int find_slice(const struct device *device, unsigned profile_id, unsigned start,
                      nvml_gpu_instance *out, struct error *err)
{
    struct listing listing;

    *out = NULL;
    if (list_slices(device, profile_id, &listing, err) < 0)
        return -1;
    for (unsigned i = 0; i < listing.count; i++)
        if (listing.infos[i].placement.start == start)
            *out = listing.handles[i];
    return 0;
}

static int read_mig_device(struct device *device, unsigned index, struct error *err)
{
    char uuid[NV_DEVICE_UUID_V2_BUFFER_SIZE + 1] = "";
    nvml_attributes attributes;
    unsigned slice_id, id;
    nvml_device handle;
    unsigned status = NVML(DeviceGetMigDeviceHandleByIndex, device->handle, index, &handle);

    if (status == NV_ERROR_NOT_FOUND)
        return 0; /* a hole, and not the end */
    if (nvml_check(status, err) < 0 || NVML_NEED(err, DeviceGetGpuInstanceId, handle, &slice_id) < 0 ||
        NVML_NEED(err, DeviceGetComputeInstanceId, handle, &id) < 0 ||
        NVML_NEED(err, DeviceGetAttributes_v2, handle, &attributes) < 0 ||
        NVML_NEED(err, DeviceGetUUID, handle, uuid, sizeof(uuid) - 1) < 0)
        return -1;
    VEC_FOREACH(slice, &device->card.slices)
        if (slice->id == slice_id)
            VEC_PUSH(&slice->instances, {.id = id,
                                         .index = index,
                                         .compute_slices = attributes.compute_slices,
                                         .uuid = xstrdup(uuid)});
    return 0;
}

static void slice_clear(struct slice *slice)
{
    VEC_FOREACH(instance, &slice->instances)
        free(instance->uuid);
    VEC_FREE(&slice->instances);
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct slice *)a)->start, ((const struct slice *)b)->start);
}

int device_read_slices(struct device *device, struct error *err)
{
    struct card *card = &device->card;
    struct listing listing;
    unsigned indexes = 0;

    VEC_CLEAR(&card->slices, slice_clear);
    if (card->mig == MIG_ON && !card->profiles.count && card->virtualization != VIRTUALIZATION_VGPU)
        return error_set(err, "MIG mode is on, but NVML lists no profile\n"
                              "  run as root, and in a container as a privileged one");
    VEC_FOREACH(profile, &card->profiles) {
        if (list_slices(device, profile->id, &listing, err) < 0)
            return -1;
        for (unsigned i = 0; i < listing.count; i++)
            VEC_PUSH(&card->slices, {.id = listing.infos[i].id,
                                     .profile_id = profile->id,
                                     .start = listing.infos[i].placement.start});
    }
    VEC_SORT(&card->slices, compare_starts);

    if (card->slices.count && NVML_NEED(err, DeviceGetMaxMigDeviceCount, device->handle, &indexes) < 0)
        return -1;
    for (unsigned index = 0; index < indexes; index++)
        if (read_mig_device(device, index, err) < 0)
            return -1;
    return 0;
}

static int read_contents(nvml_gpu_instance slice, struct contents *out, struct error *err)
{
    out->count = 0;
    out->largest = (nvml_compute_profile){0};
    for (unsigned kind = 0; kind < COMPUTE_PROFILE_KINDS; kind++) {
        nvml_compute_profile profile;
        unsigned count = 0;
        unsigned status = NVML(GpuInstanceGetComputeInstanceProfileInfo, slice, kind,
                               NV_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED, &profile);

        if (status == NV_ERROR_NOT_SUPPORTED || status == NV_ERROR_INVALID_ARGUMENT)
            continue;
        if (nvml_check(status, err) < 0 || NVML_NEED(err, GpuInstanceGetComputeInstances, slice, profile.id,
                                                     out->instances + out->count, &count) < 0)
            return -1;
        out->count += count;

        /* Two profiles can have as many slices, and differ in their multiprocessors. */
        if (profile.slices > out->largest.slices ||
            (profile.slices == out->largest.slices && profile.multiprocessors > out->largest.multiprocessors))
            out->largest = profile;
    }
    return 0;
}

static int fill_slice(nvml_gpu_instance slice, const struct profile *profile, struct error *err)
{
    nvml_compute_instance instance;
    struct contents contents;

    if (read_contents(slice, &contents, err) < 0)
        return -1;
    if (contents.count)
        return 0;
    if (contents.largest.slices != profile->compute_slices)
        return error_set(err, "NVML lists no compute instance that fills it");
    return NVML_NEED(err, GpuInstanceCreateComputeInstance, slice, contents.largest.id, &instance);
}

static int make_slice(const struct device *device, const struct profile *profile, unsigned start,
                      struct error *err)
{
    nvml_placement placement = {start, profile->size};
    nvml_gpu_instance slice;
    ERROR(undoing);

    /* NVML has no code for "exists": it would say that there is no room. */
    if (find_slice(device, profile->id, start, &slice, err) < 0)
        return -1;
    if (slice)
        return fill_slice(slice, profile, err);

    if (NVML_NEED(err, DeviceCreateGpuInstanceWithPlacement, device->handle, profile->id, &placement,
                  &slice) < 0)
        return -1;
    if (fill_slice(slice, profile, err) == 0)
        return 0;
    if (NVML_NEED(&undoing, GpuInstanceDestroy, slice) < 0)
        return error_hint(err, "the empty slice is left: %s", undoing.message);
    return -1;
}

int device_create_slice(struct device *device, unsigned profile_id, unsigned start, struct error *err)
{
    const struct profile *profile = card_profile(&device->card, profile_id);

    if (device->card.mig != MIG_ON)
        return error_set(err, "cannot make a slice: MIG mode is not on");
    if (!profile)
        return error_set(err, "cannot make a slice: the card has no profile with id %u", profile_id);
    if (make_slice(device, profile, start, err) < 0)
        return error_wrap(err, "cannot make %s at %u", profile->name, start);
    return 0;
}

static int unmake_slice(const struct device *device, unsigned profile_id, unsigned start, struct error *err)
{
    struct contents contents;
    nvml_gpu_instance slice;

    if (find_slice(device, profile_id, start, &slice, err) < 0)
        return -1;
    if (!slice)
        return 0;
    if (read_contents(slice, &contents, err) < 0)
        return -1;
    for (unsigned i = 0; i < contents.count; i++)
        if (NVML_NEED(err, ComputeInstanceDestroy, contents.instances[i]) < 0)
            return -1;

    /* Drivers have been seen to report success and keep the slice. */
    if (NVML_NEED(err, GpuInstanceDestroy, slice) < 0 ||
        find_slice(device, profile_id, start, &slice, err) < 0)
        return -1;
    return slice ? error_code(err, GPU_IN_USE, "NVML reported success, but still lists it") : 0;
}

int device_destroy_slice(struct device *device, unsigned profile_id, unsigned start, struct error *err)
{
    const struct profile *profile = card_profile(&device->card, profile_id);

    if (profile && unmake_slice(device, profile_id, start, err) < 0)
        return error_wrap(err, "cannot destroy %s at %u", profile->name, start);
    return 0;
}
