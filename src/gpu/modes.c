#include "gpu/device.h"

#include "gpu/gpu.h"

static int request_mig_mode(const struct device *device, enum mig_mode mode, struct error *err)
{
    unsigned activation = NV_SUCCESS;
    unsigned status = NVML(DeviceSetMigMode, device->handle,
                           mode == MIG_ON ? NV_DEVICE_MIG_ENABLE : NV_DEVICE_MIG_DISABLE, &activation);

    if (status == NV_SUCCESS)
        status = activation;
    if (nvml_check(status, err) == 0)
        return 0;

    /* A virtual machine that forbids the reset returns either of these codes. */
    if (status == NV_ERROR_RESET_REQUIRED || status == NV_ERROR_NOT_SUPPORTED)
        err->code = GPU_RESET_REFUSED;
    return -1;
}

static int switch_mig_mode(struct device *device, enum mig_mode mode, struct error *err)
{
    struct card *card = &device->card;
    enum mig_mode pending_before = card->mig_pending;
    bool resets = card_needs_reset_for_mig(card);
    ERROR(ignored);

    if (card->mig == MIG_UNSUPPORTED)
        return error_set(err, "the card has no MIG");
    /* The reset would take the slices with it, whoever made them. */
    if (device_read_slices(device, err) < 0)
        return -1;
    if (card->slices.count)
        return error_code(err, GPU_IN_USE, "the card still has slices");

    int result = request_mig_mode(device, mode, err);

    /* A reset can change the handle and the minor. */
    if (resets)
        device->handle = NULL;
    if (device_identify(device, result < 0 ? &ignored : err) < 0)
        return -1;
    if (result == 0 && card->mig == mode && card->mig_pending == mode)
        return 0;
    if (result == 0)
        error_format(err, resets ? GPU_RESET_REFUSED : GPU_IN_USE, "the driver left the change pending");

    /* Cancels the pending mode, or the next reboot would apply it. */
    if (card->mig != mode && card->mig_pending != pending_before)
        request_mig_mode(device, pending_before, &ignored);
    return -1;
}

int device_set_mig_mode(struct device *device, enum mig_mode mode, struct error *err)
{
    if ((device->card.mig == MIG_ON) != (mode == MIG_ON) && switch_mig_mode(device, mode, err) < 0)
        return error_wrap(err, "cannot turn MIG mode %s", mode == MIG_ON ? "on" : "off");
    return 0;
}

int device_set_exclusive(struct device *device, bool exclusive, struct error *err)
{
    unsigned mode = exclusive ? NV_COMPUTEMODE_EXCLUSIVE_PROCESS : NV_COMPUTEMODE_DEFAULT;

    if (NVML_NEED(err, DeviceSetComputeMode, device->handle, mode) < 0)
        return error_wrap(err, "cannot make the compute mode %s", exclusive ? "exclusive" : "the default");
    return 0;
}
