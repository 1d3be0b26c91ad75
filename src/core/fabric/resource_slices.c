#include "core/fabric/resource_slices.h"

#include "core/dra/claim.h"
#include "core/fabric/claim.h"

/* With DRAConsumableCapacity on, the scheduler of 1.34 crashes when a request counts past the end of a
 * ResourceSlice. So one for a card that is only offered whole is filled up with devices that no class has. */
#define DEVICES_MIN 16
#define DEVICE_FILLER "filler"

json_t *fabric_pool_digest(const struct fabric_listing *listing)
{
    json_auto_t *basis =
        json_build("[s,o,o,o,o,i,i,s?,i]", GPUCARVE_VERSION, card_to_json(&listing->card->card),
                   card_config_to_json(listing->config), json_from_strings(listing->hostnames),
                   json_from_text(listing->closed ? listing->closed : ""), (int)listing->index,
                   (int)listing->layout, listing->list->driver_version, (int)listing->list->cuda_version);

    return json_digest(basis);
}

static void add_conditions(json_t *device)
{
    json_object_update_new(device,
                           json_build("{s:b,s:[s],s:[s]}", "bindsToNode", true, "bindingConditions",
                                      CONDITION_ATTACHED, "bindingFailureConditions", CONDITION_FAILED));
}

/* A selector cannot name several nodes, but for their labels. */
static json_t *selector_of(const strings *hostnames)
{
    json_t *requirement = hostnames->count
                              ? json_build("{s:s,s:s,s:o}", "key", HOSTNAME_LABEL, "operator", "In", "values",
                                           json_from_strings(hostnames))
                              : json_build("{s:s,s:s}", "key", HOSTNAME_LABEL, "operator", "DoesNotExist");

    return json_build("{s:[{s:[o]}]}", "nodeSelectorTerms", "matchExpressions", requirement);
}

/* Keeps the offers of a ResourceSlice that was made as for a node. Returns whether anything is left. */
static bool keep_offers(json_t *spec, enum pool_layout layout)
{
    json_auto_t *offers = json_array();

    JSON_FOREACH(device, json_at(spec, "devices"))
        if (json_at(device, "attributes.sharing")) {
            add_conditions(device);
            json_array_append(offers, device);
        }
    if (!json_array_size(offers))
        return json_at(spec, "sharedCounters");

    while (layout != POOL_SPLIT && json_array_size(offers) < DEVICES_MIN) {
        json_t *filler = device_of_role(DEVICE_FILLER);

        json_object_set_new(filler, "name", json_sprintf(DEVICE_FILLER "-%zu", json_array_size(offers)));
        json_array_append_new(offers, filler);
    }
    json_object_set(spec, "devices", offers);
    return true;
}

static json_t *as_for_a_node(const struct fabric_listing *listing)
{
    struct card card = listing->card->card;
    CLEANUP(offers_clear) struct offers offers = offers_make(&card, listing->config);
    struct catalog catalog = {.driver_version = listing->list->driver_version,
                              .cuda_version = listing->list->cuda_version,
                              .listings = {&(struct listing){&card, listing->config, &offers}, 1}};

    card.index = listing->index;
    VEC_FOREACH(offer, &offers.list)
        offer->closed = listing->closed;
    return pool_resource_slices("fabric", &catalog, listing->layout);
}

json_t *fabric_pool(const struct fabric_listing *listing)
{
    const struct card *card = &listing->card->card;
    CLEANUP_FREE char *pool = fabric_card_pool(listing->card);
    json_auto_t *all = as_for_a_node(listing);
    json_t *objects = json_array();

    JSON_FOREACH(object, all) {
        if (!keep_offers(json_at(object, "spec"), listing->layout))
            continue;
        json_object_set_new(object, "metadata",
                            json_build("{s:o,s:{s:s}}", "name",
                                       json_sprintf("fabric-gpu-%u-" DRIVER_NAME "-%zu", card->number,
                                                    json_array_size(objects)),
                                       "labels", FABRIC_LABEL, card->uuid));
        json_array_append(objects, object);
    }
    JSON_FOREACH(object, objects) {
        json_t *spec = json_at(object, "spec");

        json_object_del(spec, "nodeName");
        json_object_update_new(spec,
                               json_build("{s:o,s:{s:s,s:i,s:I}}", "nodeSelector",
                                          selector_of(listing->hostnames), "pool", "name", pool, "generation",
                                          0, "resourceSliceCount", (json_int_t)json_array_size(objects)));
    }
    return objects;
}

json_t *fabric_pool_probe(enum pool_layout layout)
{
    json_t *probe = pool_probe("fabric-probe", layout);

    add_conditions(json_array_get(json_at(probe, "spec.devices"), 0));
    return probe;
}
