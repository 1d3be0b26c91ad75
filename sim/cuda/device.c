/* What a device is. The answers are those of the moment of cuInit. */
#include "cuda/mps_client.h"
#include "cuda/session.h"
#include "driver/cgroup.h"
#include "driver/mig.h"

#include <string.h>

EXPORT CUresult cuDeviceGetCount(int *count)
{
    CALL(0, count);
    *count = (int)session.devices.count;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(ordinal, device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    CALL(device, name && length > 0);
    format_into(name, (size_t)length, "%s%s", model_of(&session.born.cards[call.target.slot])->name,
                call.target.gi == NONE ? "" : FORMAT(" MIG %s", MIG_NAME(&session.born, call.target)));
    return CUDA_SUCCESS;
}

static CUresult copy_uuid(CUuuid *out, struct target target)
{
    struct uuid uuid = target_uuid(&session.born, target);

    memcpy(out, &uuid, sizeof *out);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    CALL(device, uuid);
    return copy_uuid(uuid, whole_card(call.target.slot));
}

EXPORT CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    CALL(device, uuid);
    return copy_uuid(uuid, call.target);
}

/* An MPS limit does not show here. That of a cgroup does. */
EXPORT CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    CALL(device, bytes);
    *bytes = cgroup_total(&session.born, call.target);
    return CUDA_SUCCESS;
}

/* An MPS limit does show here. */
static unsigned multiprocessors_of(struct target target)
{
    unsigned all = target.gi == NONE ? model_of(&session.born.cards[target.slot])->multiprocessors
                                     : mig_device_profile(&session.born, target).multiprocessors;
    unsigned allowed = mps_client_joined() ? (unsigned)(all * mps_client_compute_percent() / 100) : all;

    return allowed > 0 ? allowed : 1;
}

EXPORT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CALL(device, value);
    const struct card *card = &session.born.cards[call.target.slot];
    const int values[][2] = {
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, (int)multiprocessors_of(call.target)},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, card->compute_mode},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, model_of(card)->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, model_of(card)->minor},
        {CU_DEVICE_ATTRIBUTE_MPS_ENABLED, mps_client_joined()},
    };

    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i][0] == (int)attribute) {
            *value = values[i][1];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_INVALID_VALUE;
}
