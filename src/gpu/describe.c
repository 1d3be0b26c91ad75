#include "gpu/device.h"

#include "base/file.h"
#include "base/quantity.h"
#include "gpu/driver_root.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

/* Others may make and destroy slices between two calls of a listing. */
#define DESCRIBE_ATTEMPTS 3

/* By NVML's numbers. */
static const char *const brands[] = {
    "Unknown",   "Quadro",      "Tesla",     "NVS",        "Grid",      "GeForce",
    "Titan",     "NvidiaVApps", "NvidiaVPC", "NvidiaVCS",  "NvidiaVWS", "NvidiaCloudGaming",
    "QuadroRTX", "NvidiaRTX",   "Nvidia",    "GeForceRTX", "TitanRTX",
};
static const char *const architectures[] = {
    [2] = "Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere", "Ada Lovelace", "Hopper", "Blackwell",
};
static const char *const addressing_modes[] = {"None", "HMM", "ATS"};

#define WORD(table, number, fallback)                                                                        \
    xstrdup((number) < COUNT_OF(table) && (table)[number] ? (table)[number] : (fallback))

static char *sysfs_line(const char *dir, const char *name)
{
    CLEANUP_FREE char *path = path_join(dir, name);

    return file_first_line(path);
}

static void read_sysfs(const char *root, struct card *card)
{
    CLEANUP_FREE char *relative = path_join("sys/bus/pci/devices", card->pci_bus_id);
    CLEANUP_FREE char *dir = root_system_file(root, relative);
    CLEANUP_FREE char *numa_node = sysfs_line(dir, "numa_node"), *class = sysfs_line(dir, "class");
    char target[PATH_MAX] = ""; /* "../../../devices/pci0000:64/0000:64:00.0/0000:65:00.0" */
    const char *bridge = readlink(dir, target, sizeof(target) - 1) > 0 ? strstr(target, "/pci") : NULL;
    uint64_t node;

    card->numa_node = parse_unsigned(numa_node, INT_MAX, &node) ? (int)node : -1;
    card->pci_class = class ? (uint32_t)strtoul(class, NULL, 16) >> 8 : 0;
    card->pcie_root = bridge ? xstrndup(bridge + 1, strcspn(bridge + 1, "/")) : NULL;
}

/* A card under WSL, or on a Tegra, has no address. */
static int read_pci(struct device *device, struct error *err)
{
    struct card *card = &device->card;
    nvml_pci_info pci = {0};
    int found = NVML_MAYBE(err, DeviceGetPciInfo_v3, device->handle, &pci);

    card->numa_node = -1;
    if (found <= 0)
        return found;
    card->pci_bus_id = pci_bus_id(&pci);
    card->pci_device_id = pci.device_id;
    card->pci_subsystem_id = pci.subsystem_id;
    read_sysfs(device->root, card);
    if (card->numa_node < 0) {
        card->numa_node = device_nearest_numa_node(device);
        card->numa_from_nvml = card->numa_node >= 0;
    }
    return 0;
}

/* Returns as NVML_MAYBE does. Drivers before 510 have only the first version, which tells no reserve. */
static int read_memory(nvml_device handle, nvml_memory_v2 *out, struct error *err)
{
    nvml_memory v1 = {0};

    *out = (nvml_memory_v2){.version = NVML_VERSION_OF(nvml_memory_v2, 2)};

    int found = NVML_MAYBE(err, DeviceGetMemoryInfo_v2, handle, out);

    if (found == 0 && (found = NVML_MAYBE(err, DeviceGetMemoryInfo, handle, &v1)) > 0)
        *out = (nvml_memory_v2){.total = v1.total, .free = v1.free, .used = v1.used};
    return found;
}

/* What is fixed for as long as the handle is. */
static int read_model(struct device *device, struct error *err)
{
    nvml_addressing_mode addressing = {NVML_VERSION_OF(nvml_addressing_mode, 1), UINT_MAX};
    unsigned brand = 0, architecture = 0, virtualization = 0;
    char name[NV_DEVICE_NAME_V2_BUFFER_SIZE + 1] = "";
    nvml_device handle = device->handle;
    struct card *card = &device->card;
    nvml_memory_v2 memory = {0}; /* a GB10 shares the host's, and reports none */
    int major = 0, minor = 0;

    if (NVML_NEED(err, DeviceGetName, handle, name, sizeof(name) - 1) < 0 ||
        NVML_NEED(err, DeviceGetMinorNumber, handle, &card->minor) < 0 ||
        NVML_NEED(err, DeviceGetCudaComputeCapability, handle, &major, &minor) < 0 ||
        read_memory(handle, &memory, err) < 0 || NVML_MAYBE(err, DeviceGetBrand, handle, &brand) < 0 ||
        NVML_MAYBE(err, DeviceGetArchitecture, handle, &architecture) < 0 ||
        NVML_MAYBE(err, DeviceGetVirtualizationMode, handle, &virtualization) < 0 ||
        NVML_MAYBE(err, DeviceGetAddressingMode, handle, &addressing) < 0)
        return -1;

    card->number = card->minor;
    card->product = xstrdup(name);
    card->brand = WORD(brands, brand, "Unknown");
    card->architecture = WORD(architectures, architecture, "Unknown");
    card->addressing_mode = WORD(addressing_modes, addressing.value, NULL);
    card->compute_major = (unsigned)major;
    card->compute_minor = (unsigned)minor;
    card->memory_mib = memory.total / MIB;
    card->reserved_mib = howmany(memory.reserved, MIB);
    if (virtualization == NV_GPU_VIRTUALIZATION_MODE_PASSTHROUGH)
        card->virtualization = VIRTUALIZATION_PASSTHROUGH;
    if (virtualization == NV_GPU_VIRTUALIZATION_MODE_VGPU)
        card->virtualization = VIRTUALIZATION_VGPU;
    return read_pci(device, err);
}

static int read_mig_mode(struct device *device, struct error *err)
{
    unsigned current, pending;
    int supported = NVML_MAYBE(err, DeviceGetMigMode, device->handle, &current, &pending);

    if (supported > 0) {
        device->card.mig = current == NV_DEVICE_MIG_ENABLE ? MIG_ON : MIG_OFF;
        device->card.mig_pending = pending == NV_DEVICE_MIG_ENABLE ? MIG_ON : MIG_OFF;
    }
    return supported < 0 ? -1 : 0;
}

static int identify(struct device *device, struct error *err)
{
    char uuid[NV_DEVICE_UUID_V2_BUFFER_SIZE + 1] = "";
    struct card *card = &device->card;
    unsigned index = card->index;
    bool known = device->handle;

    if ((!known && NVML_NEED(err, DeviceGetHandleByIndex_v2, index, &device->handle) < 0) ||
        NVML_NEED(err, DeviceGetUUID, device->handle, uuid, sizeof(uuid) - 1) < 0)
        return -1;
    if (!known || !streq(uuid, card->uuid)) {
        card_clear(card);
        *card = (struct card){.uuid = xstrdup(uuid), .index = index};
        device->watched = known = false;
        device->links_due_ms = 0;
        if (read_model(device, err) < 0)
            return -1;
    }
    if (read_mig_mode(device, err) < 0)
        return -1;

    /* Driver 535 lists profiles only while the mode is on. */
    if (!card->profiles.count && (card->mig == MIG_ON || (card->mig == MIG_OFF && !known)))
        return device_read_profiles(device, err);
    return 0;
}

int device_identify(struct device *device, struct error *err)
{
    if (identify(device, err) == 0)
        return 0;
    device->handle = NULL;
    return -1;
}

static char *clique_name(const unsigned char cluster[16], unsigned clique)
{
    struct text name = {0};

    if (memcmp(cluster, (unsigned char[16]){0}, 16) == 0)
        return NULL; /* NVSwitches within one machine */
    for (int i = 0; i < 16; i++)
        text_add(&name, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", cluster[i]);
    text_add(&name, ".%u", clique);
    return text_take(&name);
}

static void set_nvlink(struct card *card, unsigned state, unsigned status, const unsigned char cluster[16],
                       unsigned clique)
{
    free(TAKE(card->clique));
    card->nvlink = NVLINK_READY;
    if (state == NV_GPU_FABRIC_STATE_NOT_STARTED || state == NV_GPU_FABRIC_STATE_IN_PROGRESS)
        card->nvlink = NVLINK_WAITING;
    else if (state == NV_GPU_FABRIC_STATE_COMPLETED && status != NV_SUCCESS)
        card->nvlink = NVLINK_FAILED;
    else if (state == NV_GPU_FABRIC_STATE_COMPLETED)
        card->clique = clique_name(cluster, clique);
}

/* Fabric Manager registers a card some time after the driver loads. The call needs Hopper or later. */
static int read_nvlink(struct device *device, struct error *err)
{
    nvml_fabric_v2 v2 = {.version = NVML_VERSION_OF(nvml_fabric_v2, 2)};
    nvml_fabric_v1 v1 = {0};
    int found = NVML_MAYBE(err, DeviceGetGpuFabricInfoV, device->handle, &v2);

    if (found > 0)
        set_nvlink(&device->card, v2.state, v2.status, v2.cluster, v2.clique);
    else if (found == 0 && (found = NVML_MAYBE(err, DeviceGetGpuFabricInfo, device->handle, &v1)) >= 0)
        set_nvlink(&device->card, v1.state, v1.status, v1.cluster, v1.clique);
    return found < 0 ? -1 : 0;
}

static int read_state(struct device *device, struct error *err)
{
    nvml_field recovery = {.id = NV_FI_DEV_GET_GPU_RECOVERY_ACTION, .status = NV_ERROR_NOT_SUPPORTED};
    unsigned mode = NV_COMPUTEMODE_DEFAULT;

    if (NVML_MAYBE(err, DeviceGetComputeMode, device->handle, &mode) < 0 ||
        NVML_MAYBE(err, DeviceGetFieldValues, device->handle, 1, &recovery) < 0)
        return -1;

    unsigned asked = recovery.value.narrow;

    device_probe_cgroup_limits(device);
    device->card.exclusive = mode == NV_COMPUTEMODE_EXCLUSIVE_PROCESS;
    if (recovery.status != NV_SUCCESS)
        return 0; /* no news is not a recovery */
    device->card.needs_recovery = asked == NV_GPU_RECOVERY_ACTION_GPU_RESET ||
                                  asked == NV_GPU_RECOVERY_ACTION_NODE_REBOOT ||
                                  asked == NV_GPU_RECOVERY_ACTION_DRAIN_AND_RESET;
    return 0;
}

int device_describe(struct device *device, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        if (identify(device, err) == 0 && read_state(device, err) == 0 && read_nvlink(device, err) == 0 &&
            device_read_slices(device, err) == 0)
            return 0;
        device->handle = NULL;
        if (attempt == DESCRIBE_ATTEMPTS)
            return -1;
    }
}
