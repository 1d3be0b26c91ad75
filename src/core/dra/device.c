#include "core/dra/device.h"

#include "core/card/links.h"
#include "core/fit/room.h"
#include "core/offer/memory_limit.h"

#include <inttypes.h>
#include <sys/param.h>

/* The limits that Kubernetes sets for a device. */
#define ATTRIBUTES_MAX 32
#define ATTRIBUTE_LENGTH_MAX 64

#define ATTRIBUTE_NUMA_NODE "resource.kubernetes.io/numaNode"
#define ATTRIBUTE_LEFTOVER "leftoverGiB"

const struct fit_attributes fit_attributes[MEASURE_COUNT] = {
    [MEASURE_MEMORY] = {"fitsAboveMiB", "fitsUpToMiB", "hardwareAboveMiB"},
    [MEASURE_COMPUTE] = {"fitsAbovePercent", "fitsUpToPercent", "hardwareAbovePercent"},
    [MEASURE_FRACTION] = {"fitsAbovePPM", "fitsUpToPPM", "hardwareAbovePPM"},
};

static const char *const engine_capacities[ENGINE_COUNT] = {
    [ENGINE_MULTIPROCESSOR] = "multiprocessors",
    [ENGINE_COPY] = "copyEngines",
    [ENGINE_DECODER] = "decoders",
    [ENGINE_ENCODER] = "encoders",
    [ENGINE_JPEG] = "jpegEngines",
    [ENGINE_OFA] = "ofaEngines",
};

static void set_string(json_t *attributes, const char *name, const char *value)
{
    if (!value)
        return;

    CLEANUP_FREE char *cut = xstrndup(value, strnlen(value, ATTRIBUTE_LENGTH_MAX));

    json_object_set_new(attributes, name, json_build("{s:o}", "string", json_from_text(cut)));
}

static void set_int(json_t *attributes, const char *name, uint64_t value)
{
    json_object_set_new(attributes, name, json_build("{s:I}", "int", (json_int_t)value));
}

static void set_version(json_t *attributes, const char *name, unsigned long major, unsigned long minor,
                        unsigned long patch)
{
    json_object_set_new(attributes, name,
                        json_build("{s:o}", "version", json_sprintf("%lu.%lu.%lu", major, minor, patch)));
}

/* Strict semver, which has three parts and no leading zeros: 580.65.06 becomes 580.65.6. */
static void set_driver_version(json_t *attributes, const char *version)
{
    unsigned long parts[3] = {0};
    char *end;

    for (size_t i = 0; version && i < COUNT_OF(parts); i++, version = *end == '.' ? end + 1 : NULL)
        parts[i] = strtoul(version, &end, 10);
    set_version(attributes, "driverVersion", parts[0], parts[1], parts[2]);
}

/* Spelled as the API server gives it back, so that an unchanged ResourceSlice compares equal. */
static json_t *amount(uint64_t value)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P", "E"};
    const char *const *suffix = suffixes;

    for (; value && value % 1000 == 0; suffix++)
        value /= 1000;
    return json_build("{s:o}", "value", json_sprintf("%" PRIu64 "%s", value, *suffix));
}

static json_t *memory_amount(uint64_t mib)
{
    const char *unit = "MGTP";

    for (; unit[1] && mib % 1024 == 0; unit++)
        mib /= 1024;
    return json_build("{s:o}", "value", json_sprintf("%" PRIu64 "%ci", mib, *unit));
}

static void describe_card(json_t *attributes, const struct catalog *catalog, const struct card *card)
{
    set_int(attributes, "index", card->index);
    set_string(attributes, "productName", card->product);
    set_string(attributes, "brand", card->brand);
    set_string(attributes, "architecture", card->architecture);
    set_string(attributes, "addressingMode", card->addressing_mode);
    set_version(attributes, "cudaComputeCapability", card->compute_major, card->compute_minor, 0);
    set_driver_version(attributes, catalog->driver_version);
    set_version(attributes, "cudaDriverVersion", catalog->cuda_version / 1000,
                catalog->cuda_version % 1000 / 10, 0);
    set_string(attributes, "resource.kubernetes.io/pciBusID", card->pci_bus_id);
    set_string(attributes, "resource.kubernetes.io/pcieRoot", card->pcie_root);
    if (card->numa_node >= 0 && !card->numa_from_nvml)
        set_int(attributes, ATTRIBUTE_NUMA_NODE, (uint64_t)card->numa_node);
}

static void describe_piece(json_t *attributes, const struct listing *listing, const struct offer *offer)
{
    const struct card *card = listing->card;

    set_string(attributes, "type", offer->profile ? "mig" : "gpu");
    set_string(attributes, offer->profile ? "parentUUID" : "uuid", card->uuid);
    if (offer->profile) {
        const struct slice *slice = card_slice(card, offer->profile->id, offer->start);

        set_string(attributes, "profile", offer->profile->name);
        set_string(attributes, "uuid", slice ? slice_uuid(card, slice) : NULL);
    }
    set_string(attributes, "sharing", sharing_name(offer->sharing));
    if (offer->shares)
        set_int(attributes, "shares", offer->shares);
    if (offer->exact)
        set_string(attributes, ATTRIBUTE_ORDER, offer->name);
    set_string(attributes, "resourceName", offer->resource_name);
    if (offer->sized && !streq(listing->offers->family, RESOURCE_GPU))
        set_string(attributes, "family", listing->offers->family);
}

/* Claims read a missing lower bound or rank as zero, which saves attributes. */
static void describe_fit(json_t *attributes, const struct offer *offer)
{
    for (int m = 0; m < MEASURE_COUNT; m++) {
        set_int(attributes, fit_attributes[m].up_to, offer->fit.up_to.of[m]);
        if (offer->fit.above.of[m] || m == MEASURE_MEMORY)
            set_int(attributes, fit_attributes[m].above, offer->fit.above.of[m]);
        if (offer->hardware_above.of[m] != offer->fit.above.of[m])
            set_int(attributes, fit_attributes[m].hardware_above, offer->hardware_above.of[m]);
    }
    if (offer->rank)
        set_int(attributes, "rank", offer->rank);
}

static void describe_room(json_t *attributes, const struct fit_node *node, const struct offer *offer)
{
    unsigned pieces = fit_pieces_with_room(node, offer->resource_name);

    if (offer->sized)
        set_int(attributes, "cardsWithRoom", fit_cards_with_room(node, offer));
    /* No claim asks for more, so a change above this is not worth a write. */
    set_int(attributes, "piecesWithRoom", MIN(pieces, CLAIM_PIECES_MAX));
    if (!offer_is_whole_card(offer))
        return;

    CLEANUP_FREE char *leftovers = fit_leftover_gib(node, offer->resource_name);

    /* A list that was cut short would turn away pods that fit. Without the attribute, claims skip the
     * test. */
    if (strlen(leftovers) <= ATTRIBUTE_LENGTH_MAX)
        set_string(attributes, ATTRIBUTE_LEFTOVER, leftovers);
}

static json_t *capacity_of(const struct listing *listing, const struct offer *offer)
{
    const struct profile *engines = offer->profile;
    json_t *capacity = json_object();

    if (!engines && listing->config->layout == LAYOUT_ON_DEMAND)
        engines = card_full_profile(listing->card);
    if (offer->memory_mib)
        json_object_set_new(capacity, "memory", memory_amount(offer->memory_mib));
    for (int e = 0; engines && offer->sharing == SHARING_NONE && e < ENGINE_COUNT; e++)
        json_object_set_new(capacity, engine_capacities[e], amount(engines->engines[e]));
    return capacity;
}

/* Drops what claims are least likely to select on, until the device is within the limit. */
static void drop_excess(json_t *attributes, json_t *capacity)
{
    static const char *const expendable[] = {"addressingMode", "ofaEngines", "jpegEngines",
                                             "encoders",       "decoders",   "copyEngines"};

    for (size_t i = 0; i < COUNT_OF(expendable); i++)
        if (json_object_size(attributes) + json_object_size(capacity) > ATTRIBUTES_MAX) {
            json_object_del(attributes, expendable[i]);
            json_object_del(capacity, expendable[i]);
        }
}

/* Claims may select on all that the device has so far, so only the one attribute that they can do without
 * gives way. */
static void set_int_if_room(json_t *attributes, const json_t *capacity, const char *name, int64_t value)
{
    if (value >= 0 && (json_object_size(attributes) + json_object_size(capacity) < ATTRIBUTES_MAX ||
                       json_object_del(attributes, ATTRIBUTE_LEFTOVER) == 0))
        set_int(attributes, name, (uint64_t)value);
}

static int64_t nvlink_group(const struct catalog *catalog, const struct card *card)
{
    VEC(const struct card *) cards = {0};

    VEC_FOREACH(listing, &catalog->listings)
        VEC_PUSH(&cards, listing->card);

    int64_t group = links_group(card, cards.items, cards.count);

    VEC_FREE(&cards);
    return group;
}

static json_t *counters_to_json(const struct counters *counters, const struct usage *usage)
{
    json_t *json = json_object();

    for (unsigned i = 0; i < counters->count; i++)
        if (usage->of[i])
            json_object_set_new(json, counters->names[i], amount(usage->of[i]));
    return json;
}

static json_t *counter_set_name(const struct card *card)
{
    return json_sprintf("gpu-%u-counter-set", card->number);
}

json_t *device_of_offer(const struct catalog *catalog, const struct listing *listing,
                        const struct offer *offer, const struct fit_node *node)
{
    json_t *attributes = json_object();
    json_t *device = json_build("{s:s,s:o}", "name", offer->name, "attributes", attributes);
    json_auto_t *capacity = capacity_of(listing, offer);
    json_auto_t *consumed = counters_to_json(&listing->offers->counters, &offer->usage);

    describe_card(attributes, catalog, listing->card);
    describe_piece(attributes, listing, offer);
    if (offer_memory_limit(listing->card, offer, !catalog->lacks_hook) == LIMIT_CONTAINER)
        set_string(attributes, ATTRIBUTE_MEMORY_LIMIT, memory_limit_words[LIMIT_CONTAINER]);
    if (offer->sized)
        describe_fit(attributes, offer);
    else if (offer->sharing == SHARING_TIME_SLICING && offer->rank)
        set_int(attributes, "rank", offer->rank); /* that of its slice */
    if (offer->closed)
        set_string(attributes, "closed", offer->closed);
    else if (catalog->room && offer->sharing == SHARING_NONE)
        describe_room(attributes, node, offer);
    drop_excess(attributes, capacity);
    if (offer_is_whole_card(offer))
        set_int_if_room(attributes, capacity, "nvlinkGroup", nvlink_group(catalog, listing->card));
    if (listing->card->numa_from_nvml)
        set_int_if_room(attributes, capacity, ATTRIBUTE_NUMA_NODE, listing->card->numa_node);

    if (json_object_size(capacity))
        json_object_set(device, "capacity", capacity);
    if (json_object_size(consumed))
        json_object_set_new(
            device, "consumesCounters",
            json_build("[{s:o,s:O}]", "counterSet", counter_set_name(listing->card), "counters", consumed));
    return device;
}

static bool counts_as_held(const struct catalog *catalog, const struct offer *offer)
{
    return catalog->room_holds ? json_object_get(catalog->room_holds, offer->name) != NULL : offer->held;
}

/* The rest of an offer follows from its card and its config. */
static json_t *offer_state(const struct catalog *catalog, const struct offer *offer)
{
    return json_build("[s, s?, b, b, i, I]", offer->name, offer->closed, counts_as_held(catalog, offer),
                      offer->sized, (int)offer->rank, (json_int_t)offer->fit.above.of[MEASURE_MEMORY]);
}

json_t *catalog_fingerprint(const struct catalog *catalog)
{
    json_auto_t *basis = json_build("[o?, i, b, b]", json_from_text(catalog->driver_version),
                                    (int)catalog->cuda_version, catalog->room, catalog->lacks_hook);

    VEC_FOREACH(listing, &catalog->listings) {
        json_array_append_new(basis, card_to_json(listing->card));
        json_array_append_new(basis, fields_to_json(card_config_fields, listing->config));
        VEC_FOREACH(offer, &listing->offers->list)
            if (!offer->exact || counts_as_held(catalog, offer))
                json_array_append_new(basis, offer_state(catalog, offer));
    }
    return json_fingerprint(basis);
}

struct fit_node catalog_fit_node(const struct catalog *catalog)
{
    struct fit_node node = {0};

    VEC_FOREACH(listing, &catalog->listings) {
        struct fit_card *card = VEC_PUSH(&node.cards, {.offers = listing->offers});

        VEC_FOREACH(offer, &listing->offers->list)
            if (counts_as_held(catalog, offer))
                fit_card_hold(card, offer, NULL);
    }
    return node;
}

json_t *device_of_role(const char *name)
{
    return json_build("{s:s,s:{s:{s:s}}}", "name", name, "attributes", "type", "string", name);
}

json_t *counter_set_of(const struct listing *listing)
{
    const struct counters *counters = &listing->offers->counters;

    if (!counters->count)
        return NULL;
    return json_build("{s:o,s:o}", "name", counter_set_name(listing->card), "counters",
                      counters_to_json(counters, &counters->total));
}
