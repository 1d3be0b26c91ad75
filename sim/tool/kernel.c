#include "tool/kernel.h"

#include "driver/capability.h"
#include "driver/modules.h"
#include "driver/tree.h"
#include "tool/tool.h"

#include <stdio.h>

enum {
    MAJOR_DRM = 226
};

#define PCI_PATH(address)                                                                                    \
    FORMAT("devices/pci%04x:%02x/%s", (address).domain, (address).root_bus, KERNEL_BUS_ID(address))

static void publish_pci_device(int root, const struct state *state, int slot)
{
    const struct model *model = model_of(&state->cards[slot]);
    struct pci_address address = card_address(state, slot);
    const char *path = PCI_PATH(address);
    const char *const files[][2] = {
        {"vendor", "0x10de"},
        {"device", FORMAT("0x%04x", model->pci_device)},
        {"subsystem_vendor", "0x10de"},
        {"subsystem_device", "0x0000"},
        {"class", model->vga ? "0x030000" : "0x030200"},
        {"numa_node", state->virtualization ? "-1" : FORMAT("%u", address.numa_node)},
        {"resource", "0x00000000e0000000 0x00000000e0ffffff 0x0000000000040200"},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++)
        written(tree_print(root, FORMAT("sys/%s/%s", path, files[i][0]), "%s\n", files[i][1]));
    written(tree_symlink(root, FORMAT("sys/bus/pci/devices/%s", KERNEL_BUS_ID(address)),
                         FORMAT("../../../%s", path)));
}

/* DRM numbers follow the bus, and a server's own display controller is card0. */
#define DRM_CARD(slot) FORMAT("card%d", (slot) + 1)
#define DRM_RENDER(slot) FORMAT("renderD%d", (slot) + 128)

static void publish_drm(int root, const struct state *state, int slot)
{
    const char *path = PCI_PATH(card_address(state, slot));
    unsigned card = (unsigned)slot + 1, render = (unsigned)slot + 128;

    written(tree_print(root, FORMAT("sys/%s/drm/%s/dev", path, DRM_CARD(slot)), "%d:%u\n", MAJOR_DRM, card));
    written(
        tree_print(root, FORMAT("sys/%s/drm/%s/dev", path, DRM_RENDER(slot)), "%d:%u\n", MAJOR_DRM, render));
    written(tree_node(root, FORMAT("dev/dri/%s", DRM_CARD(slot)), 0660, MAJOR_DRM, card));
    written(tree_node(root, FORMAT("dev/dri/%s", DRM_RENDER(slot)), 0660, MAJOR_DRM, render));
}

void kernel_publish_card(int root, const struct state *state, int slot)
{
    const struct card *card = &state->cards[slot];
    const char *bus_id = KERNEL_BUS_ID(card_address(state, slot));

    publish_pci_device(root, state, slot);
    if (!state->loaded)
        return;
    publish_drm(root, state, slot);
    written(tree_node(root, FORMAT("dev/nvidia%u", card->minor), 0666, MAJOR_NVIDIA, card->minor));
    written(tree_print(root, FORMAT("proc/driver/nvidia/gpus/%s/information", bus_id),
                       "Model: \t\t %s\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %u\n",
                       model_of(card)->name, UUID_TEXT(state, whole_card(slot)), bus_id, card->minor));
    if (model_of(card)->profiles)
        written(tree_make_parents(root, FORMAT(CAPABILITIES_DIR "/gpu%u/mig/", card->minor)));
}

void kernel_remove_card(int root, const struct state *state, int slot)
{
    struct pci_address address = card_address(state, slot);
    unsigned minor = state->cards[slot].minor;

    written(tree_remove(root, FORMAT("dev/nvidia%u", minor)));
    written(tree_remove(root, FORMAT("dev/dri/%s", DRM_CARD(slot))));
    written(tree_remove(root, FORMAT("dev/dri/%s", DRM_RENDER(slot))));
    written(tree_remove(root, FORMAT(CAPABILITIES_DIR "/gpu%u", minor)));
    written(tree_remove(root, FORMAT("proc/driver/nvidia/gpus/%s", KERNEL_BUS_ID(address))));
    written(tree_remove(root, FORMAT("sys/bus/pci/devices/%s", KERNEL_BUS_ID(address))));
    written(tree_remove(root, FORMAT("sys/%s", PCI_PATH(address))));
}

/* The table is fixed, whatever exists. */
static void publish_mig_minors(int root)
{
    static char table[MAX_CARDS * MAX_GIS * (MAX_CIS + 1) * 32];
    char *end = table + sprintf(table, "config %d\nmonitor %d\n", CAPABILITY_CONFIG, CAPABILITY_MONITOR);

    for (unsigned card = 0; card < MAX_CARDS; card++)
        for (int gi = 0; gi < MAX_GIS; gi++) {
            end += sprintf(end, "gpu%u/gi%d/access %u\n", card, gi, capability_minor(card, gi, NONE));
            for (int ci = 0; ci < MAX_CIS; ci++)
                end +=
                    sprintf(end, "gpu%u/gi%d/ci%d/access %u\n", card, gi, ci, capability_minor(card, gi, ci));
        }
    written(tree_write(root, "proc/driver/nvidia-caps/mig-minors", 0444, table, (size_t)(end - table)));
}

void kernel_publish_version(int root, const struct state *state)
{
    written(modules_publish(root, state));
    written(tree_print(root, "sys/module/nvidia/version", "%s\n", state->module_version));
    written(tree_print(root, "proc/driver/nvidia/version",
                       "NVRM version: NVIDIA UNIX x86_64 Kernel Module  %s  Sun Jul 27 07:14:19 UTC "
                       "2025\nGCC version:  gcc version 12.2.0\n",
                       state->module_version));
}

static void publish_gpudirect(int root)
{
    written(tree_node(root, "dev/gdrdrv", 0666, 506, 0));
    written(tree_node(root, "dev/nvidia-fs0", 0666, 505, 0));
    written(tree_node(root, "dev/nvidia-fs1", 0666, 505, 1));
    written(tree_node(root, "dev/infiniband/uverbs0", 0666, 231, 192));
    written(tree_node(root, "dev/infiniband/rdma_cm", 0666, 10, 58));
    written(tree_node(root, "dev/infiniband/umad0", 0600, 231, 0));
    written(tree_print(root, "etc/cufile.json", "{}\n"));
    written(tree_make_parents(root, "run/udev/data/"));
}

static void publish_module(int root, const struct state *state)
{
    written(tree_node(root, "dev/nvidiactl", 0666, MAJOR_NVIDIA, MINOR_CONTROL));
    written(tree_node(root, "dev/nvidia-modeset", 0666, MAJOR_NVIDIA, MINOR_MODESET));
    if (!state->uvm_on_demand)
        written(modules_load_uvm(root, state));
    if (state->gpudirect)
        publish_gpudirect(root);
    written(tree_node(root, CAPABILITY_NODE(CAPABILITY_CONFIG), 0400, MAJOR_CAPS, CAPABILITY_CONFIG));
    written(tree_node(root, CAPABILITY_NODE(CAPABILITY_MONITOR), 0444, MAJOR_CAPS, CAPABILITY_MONITOR));
    written(capability_describe(root, CAPABILITIES_DIR "/mig/config", CAPABILITY_CONFIG, 0400));
    written(capability_describe(root, CAPABILITIES_DIR "/mig/monitor", CAPABILITY_MONITOR, 0444));
    written(tree_make_parents(root, "proc/driver/nvidia/gpus/"));
    publish_mig_minors(root);
    kernel_publish_version(root, state);
}

void kernel_publish(int root, const struct state *state)
{
    unsigned long long boot = mix((uint64_t)state->seed << 32 | state->boots);

    written(tree_print(root, "proc/sys/kernel/random/boot_id", "%08llx-0000-4000-8000-%012x\n", boot >> 32,
                       state->boots));
    for (int slot = 0; slot < MAX_CARDS; slot++)
        if (state->cards[slot].present)
            kernel_publish_card(root, state, slot);
    if (state->loaded)
        publish_module(root, state);
}

void kernel_remove_module(int root)
{
    static const char *const paths[] = {"dev", "proc/driver", "sys/module/nvidia"};

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        written(tree_remove(root, paths[i]));
    written(tree_make_parents(root, "dev/"));
    written(modules_publish(root, &(struct state){.loaded = false}));
}
