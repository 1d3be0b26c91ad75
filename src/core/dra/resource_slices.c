#include "core/dra/resource_slices.h"

#include "core/api/names.h"
#include "core/offer/exact_share.h"

/* The limits of one ResourceSlice. */
#define DEVICES_MAX 128
#define COMBINED_COUNTERS_MAX 32
#define COMBINED_CONSUMED_MAX 1024
#define SPLIT_DEVICES_MAX 64
#define SPLIT_SETS_MAX 8

/* Leaves room in an object's name for what follows the node's. */
#define NODE_NAME_KEPT 200

/* The contents of a ResourceSlice that is being filled, and how much of each limit they use. */
struct bin {
    json_t *spec;
    size_t devices, counters, consumed;
};

static void bin_open(struct bin *bin, json_t *specs)
{
    *bin = (struct bin){.spec = json_object()};
    json_array_append_new(specs, bin->spec);
}

static void bin_add(struct bin *bin, const char *key, json_t *item)
{
    json_array_append(json_ensure(bin->spec, key, json_array()), item);
}

/* Spreads `items` evenly over as few ResourceSlices as hold them. Very short ones can crash the scheduler. */
static void spread(json_t *specs, const char *key, const json_t *items, size_t most)
{
    size_t count = json_array_size(items), bins = (count + most - 1) / most;
    struct bin bin;

    for (size_t b = 0; b < bins; b++) {
        bin_open(&bin, specs);
        for (size_t i = count * b / bins; i < count * (b + 1) / bins; i++)
            bin_add(&bin, key, json_array_get(items, i));
    }
}

/* Keeps a card's counters and devices together, beside those of other cards while they fit. */
static void combine(json_t *specs, struct bin *bin, json_t *set, json_t *devices)
{
    size_t counters = json_object_size(json_object_get(set, "counters")), consumed = 0;

    JSON_FOREACH(device, devices)
        consumed +=
            json_object_size(json_at(json_array_get(json_at(device, "consumesCounters"), 0), "counters"));
    if (!bin->spec || bin->devices + json_array_size(devices) > DEVICES_MAX ||
        bin->counters + counters > COMBINED_COUNTERS_MAX || bin->consumed + consumed > COMBINED_CONSUMED_MAX)
        bin_open(bin, specs);

    bin_add(bin, "sharedCounters", set);
    JSON_FOREACH(device, devices)
        bin_add(bin, "devices", device);
    bin->devices += json_array_size(devices);
    bin->counters += counters;
    bin->consumed += consumed;
}

/* The scheduler runs CEL on each device in turn, so those that most requests select come first. The whole
 * card can lead, since its range keeps small requests off it. */
enum device_order {
    ORDER_WHOLE,
    ORDER_SIZED,
    ORDER_REST,
    ORDER_COUNT
};

static enum device_order order_of(const struct offer *offer)
{
    if (offer_is_whole_card(offer))
        return ORDER_WHOLE;
    return offer->sized ? ORDER_SIZED : ORDER_REST;
}

static json_t *devices_of(const struct catalog *catalog, const struct listing *listing,
                          const struct fit_node *node)
{
    json_t *devices = json_array();

    for (enum device_order order = 0; order < ORDER_COUNT; order++)
        VEC_FOREACH(offer, &listing->offers->list)
            if (order_of(offer) == order)
                json_array_append_new(devices, device_of_offer(catalog, listing, offer, node));
    return devices;
}

static json_t *spec_of_card(const struct catalog *catalog, const struct listing *listing,
                            const struct fit_node *node, enum pool_layout layout)
{
    json_t *spec = json_build("{s:o}", "devices", devices_of(catalog, listing, node));

    if (layout == POOL_COMBINED)
        json_object_set_new(spec, "sharedCounters", json_build("[o]", counter_set_of(listing)));
    return spec;
}

static json_t *pack(const struct catalog *catalog, enum pool_layout layout)
{
    json_t *specs = json_array();
    json_auto_t *sets = json_array(), *counted = json_array(), *plain = json_array();
    CLEANUP(fit_node_clear) struct fit_node node = catalog_fit_node(catalog);
    struct bin bin = {0};

    VEC_FOREACH(listing, &catalog->listings) {
        json_auto_t *set = counter_set_of(listing);

        if (set && layout == POOL_SPLIT)
            json_array_append(sets, set);
        if (layout != POOL_PLAIN && exact_source_of(listing->offers).eighth) {
            /* The earlier cards' ResourceSlices end here, which keeps the cards in order. */
            spread(specs, "devices", counted, SPLIT_DEVICES_MAX);
            json_array_clear(counted);
            bin = (struct bin){0};
            json_array_append_new(specs, spec_of_card(catalog, listing, &node, layout));
            continue;
        }

        json_auto_t *devices = devices_of(catalog, listing, &node);

        JSON_FOREACH(device, devices) {
            if (!json_object_get(device, "consumesCounters"))
                json_array_append(plain, device);
            else if (layout != POOL_PLAIN) /* without its counters it could be handed out twice */
                json_array_append(counted, device);
        }
        if (set && layout == POOL_COMBINED) {
            combine(specs, &bin, set, counted);
            json_array_clear(counted);
        }
    }
    if (catalog->listings.count) {
        json_array_append_new(plain, device_of_role(DEVICE_MONITOR));
        json_array_append_new(plain, device_of_role(DEVICE_MANAGEMENT));
    }
    spread(specs, "devices", counted, SPLIT_DEVICES_MAX);
    spread(specs, "devices", plain, DEVICES_MAX);
    spread(specs, "sharedCounters", sets, SPLIT_SETS_MAX);
    return specs;
}

static json_t *resource_slice_name(const char *node, size_t position)
{
    uint64_t hash = 0;
    int kept = NODE_NAME_KEPT;

    if (strlen(node) <= NODE_NAME_KEPT)
        return json_sprintf("%s-" DRIVER_NAME "-%03zu", node, position);
    for (const char *c = node; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    return json_sprintf("%.*s%016llx-" DRIVER_NAME "-%03zu", kept, node, (unsigned long long)hash, position);
}

/* Takes over `name`. */
static json_t *resource_slice(const char *node, json_t *spec, json_t *name, size_t count)
{
    json_object_update_new(spec, json_build("{s:s,s:s,s:{s:s,s:i,s:I}}", "driver", DRIVER_NAME, "nodeName",
                                            node, "pool", "name", node, "generation", 0, "resourceSliceCount",
                                            (json_int_t)count));
    return json_build("{s:s,s:s,s:{s:o},s:O}", "apiVersion", "resource.k8s.io/v1", "kind", "ResourceSlice",
                      "metadata", "name", name, "spec", spec);
}

json_t *pool_resource_slices(const char *node, const struct catalog *catalog, enum pool_layout layout)
{
    json_auto_t *specs = pack(catalog, layout);
    json_t *objects = json_array();

    JSON_FOREACH(spec, specs)
        json_array_append_new(objects,
                              resource_slice(node, spec, resource_slice_name(node, json_array_size(objects)),
                                             json_array_size(specs)));
    return objects;
}

json_t *pool_card_resource_slice(const char *node, const struct catalog *catalog,
                                 const struct listing *listing, enum pool_layout layout, const char *name,
                                 size_t count)
{
    CLEANUP(fit_node_clear) struct fit_node cards = catalog_fit_node(catalog);
    json_auto_t *spec = spec_of_card(catalog, listing, &cards, layout);

    return resource_slice(node, spec, json_string(name), count);
}

/* Kubernetes 1.34 refuses a device whose counters are in another ResourceSlice. Later releases refuse a
 * device whose counters are in the same one. */
json_t *pool_probe(const char *node, enum pool_layout layout)
{
    json_auto_t *counters = json_build("{s:{s:s}}", "probe", "value", "1");
    json_auto_t *spec = json_build("{s:[{s:s,s:[{s:s,s:O}]}]}", "devices", "name", "probe",
                                   "consumesCounters", "counterSet", "probe", "counters", counters);

    if (layout == POOL_COMBINED)
        json_object_set_new(spec, "sharedCounters",
                            json_build("[{s:s,s:O}]", "name", "probe", "counters", counters));
    return resource_slice(node, spec, resource_slice_name(node, 999), 1);
}

static bool is_exact_share(const json_t *device)
{
    return json_at(device, "attributes." ATTRIBUTE_ORDER);
}

bool pool_has_exact_shares(const json_t *resource_slice)
{
    JSON_FOREACH(device, json_at(resource_slice, "spec.devices"))
        if (is_exact_share(device))
            return true;
    return false;
}

json_t *pool_structure(const json_t *resource_slice)
{
    json_t *structure = json_build("[O?,O?]", json_at(resource_slice, "spec.pool.resourceSliceCount"),
                                   json_at(resource_slice, "spec.sharedCounters"));

    JSON_FOREACH(device, json_at(resource_slice, "spec.devices"))
        if (!is_exact_share(device))
            json_array_append_new(structure, json_build("[O?,O?]", json_at(device, "name"),
                                                        json_at(device, "consumesCounters")));
    return structure;
}
