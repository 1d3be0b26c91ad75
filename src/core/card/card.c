#include "core/card/card.h"

static const struct field profile_fields[] = {
    FIELD(struct profile, name, "name"),
    FIELD(struct profile, id, "id"),
    FIELD(struct profile, compute_slices, "computeSlices"),
    FIELD(struct profile, max_instances, "maxInstances"),
    FIELD(struct profile, memory_mib, "memoryMiB"),
    FIELD(struct profile, engines[ENGINE_MULTIPROCESSOR], "multiprocessors"),
    FIELD(struct profile, engines[ENGINE_COPY], "copyEngines"),
    FIELD(struct profile, engines[ENGINE_DECODER], "decoders"),
    FIELD(struct profile, engines[ENGINE_ENCODER], "encoders"),
    FIELD(struct profile, engines[ENGINE_JPEG], "jpegEngines"),
    FIELD(struct profile, engines[ENGINE_OFA], "ofaEngines"),
    FIELD(struct profile, size, "size"),
    FIELD(struct profile, starts, "starts"),
    {0},
};

static const struct field instance_fields[] = {
    FIELD(struct compute_instance, id, "id"),
    FIELD(struct compute_instance, index, "index"),
    FIELD(struct compute_instance, compute_slices, "computeSlices"),
    FIELD(struct compute_instance, uuid, "uuid"),
    {0},
};

static const struct field slice_fields[] = {
    FIELD(struct slice, id, "id"),
    FIELD(struct slice, profile_id, "profileId"),
    FIELD(struct slice, start, "start"),
    FIELD_LIST(struct slice, instances, "instances", instance_fields),
    {0},
};

const struct field card_links_fields[] = {
    FIELD(struct card_links, to_switch, "switch"),
    FIELD_LIST(struct card_links, peers, "peers", string_fields),
    {0},
};

static const char *const mig_words[] = {"unsupported", "off", "on", NULL};
static const char *const nvlink_words[] = {"ready", "waiting", "failed", NULL};
static const char *const virtualization_words[] = {"none", "passthrough", "vgpu", NULL};

const struct field card_fields[] = {
    FIELD(struct card, uuid, "uuid"),
    FIELD(struct card, failure, "failure"),
    FIELD(struct card, index, "index"),
    FIELD(struct card, minor, "minor"),
    FIELD(struct card, number, "number"),
    FIELD(struct card, product, "product"),
    FIELD(struct card, brand, "brand"),
    FIELD(struct card, architecture, "architecture"),
    FIELD(struct card, addressing_mode, "addressingMode"),
    FIELD(struct card, compute_major, "computeMajor"),
    FIELD(struct card, compute_minor, "computeMinor"),
    FIELD(struct card, memory_mib, "memoryMiB"),
    FIELD(struct card, reserved_mib, "reservedMiB"),
    FIELD_ENUM(struct card, virtualization, "virtualization", virtualization_words),
    FIELD(struct card, pci_bus_id, "pciBusId"),
    FIELD(struct card, pcie_root, "pcieRoot"),
    FIELD(struct card, numa_node, "numaNode"),
    FIELD(struct card, numa_from_nvml, "numaFromNvml"),
    FIELD(struct card, pci_device_id, "pciDeviceId"),
    FIELD(struct card, pci_subsystem_id, "pciSubsystemId"),
    FIELD(struct card, pci_class, "pciClass"),
    FIELD(struct card, clique, "clique"),
    FIELD_ENUM(struct card, nvlink, "nvlink", nvlink_words),
    FIELD_STRUCT(struct card, links, "links", card_links_fields),
    FIELD_ENUM(struct card, mig, "mig", mig_words),
    FIELD_ENUM(struct card, mig_pending, "migPending", mig_words),
    FIELD(struct card, exclusive, "exclusive"),
    FIELD(struct card, cgroup_limits, "cgroupLimits"),
    FIELD(struct card, needs_recovery, "needsRecovery"),
    FIELD_LIST(struct card, profiles, "profiles", profile_fields),
    FIELD_LIST(struct card, slices, "slices", slice_fields),
    {0},
};

void card_clear(struct card *card)
{
    fields_clear(card_fields, card);
}

void inventory_clear(struct inventory *inventory)
{
    free(TAKE(inventory->driver_version));
    VEC_CLEAR(&inventory->cards, card_clear);
}

json_t *card_to_json(const struct card *card)
{
    return fields_to_json(card_fields, card);
}

struct card card_from_json(const json_t *json)
{
    struct card card = {0};

    fields_from_json(card_fields, json, &card);
    return card;
}

const struct profile *card_profile(const struct card *card, unsigned id)
{
    VEC_FOREACH(profile, &card->profiles)
        if (profile->id == id)
            return profile;
    return NULL;
}

const struct profile *card_profile_named(const struct card *card, const char *name)
{
    VEC_FOREACH(profile, &card->profiles)
        if (streq(profile->name, name))
            return profile;
    return NULL;
}

const struct slice *card_slice(const struct card *card, unsigned profile_id, unsigned start)
{
    VEC_FOREACH(slice, &card->slices)
        if (slice->profile_id == profile_id && slice->start == start)
            return slice;
    return NULL;
}

const struct profile *card_full_profile(const struct card *card)
{
    const struct profile *full = NULL;

    VEC_FOREACH(profile, &card->profiles)
        if (!full || profile->compute_slices > full->compute_slices)
            full = profile;
    return full;
}

uint32_t placement_units(const struct profile *profile, unsigned start)
{
    if (start >= 32 || profile->size > 32)
        return UINT32_MAX;
    return (uint32_t)((((uint64_t)1 << profile->size) - 1) << start);
}

const char *slice_uuid(const struct card *card, const struct slice *slice)
{
    const struct profile *profile = card_profile(card, slice->profile_id);
    const struct compute_instance *only = slice->instances.count == 1 ? slice->instances.items : NULL;

    return profile && only && only->compute_slices == profile->compute_slices ? only->uuid : NULL;
}

/* NVML has no flag for it. Display mode is on in some cloud A100s, and the PCI class of a GeForce is VGA. */
bool card_is_display(const struct card *card)
{
    return streq(card->product, "NVIDIA DGX Display") || streq(card->product, "DGX Display");
}

bool card_needs_reset_for_mig(const struct card *card)
{
    return card->compute_major < 9;
}
