/* Policies in all three formats, bare or in a ConfigMap, on to the ResourceSlices and labels of a node. */
#include "core/dra/resource_slices.h"
#include "core/policy/labels.h"
#include "support/fuzz.h"
#include "support/offering.h"

#define DEVICES_PER_RESOURCE_SLICE 128

static void check_offering(const struct offering *offering, enum pool_layout layout)
{
    json_auto_t *published = pool_resource_slices("node", &offering->catalog, layout);
    json_auto_t *labels = labels_make(&offering->inventory, &offering->decisions.card_configs, NULL);
    json_auto_t *seen = json_object();
    const char *key;
    json_t *value;

    JSON_FOREACH(resource_slice, published) {
        REQUIRE(json_array_size(json_at(resource_slice, "spec.devices")) <= DEVICES_PER_RESOURCE_SLICE);
        JSON_FOREACH(device, json_at(resource_slice, "spec.devices")) {
            const char *name = json_string_at(device, "name");

            REQUIRE(!json_object_get(seen, name) && strlen(name) <= 63);
            json_object_set_new(seen, name, json_true());
        }
    }
    json_object_foreach(labels, key, value)
        REQUIRE(strlen(strrchr(key, '/') + 1) <= 63 && json_string_length(value) <= 63);
    VEC_FOREACH(warning, &offering->decisions.warnings)
        REQUIRE(is_printable(*warning));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const nodes[] = {"a30:1,t4:1", "t4:1,rtx-3090:1,gb10:1", "h100-80gb:1",
                                        "a100-40gb:1,l4:1"};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(offering_clear) struct offering offering = {0};
    enum pool_layout layout = size / COUNT_OF(nodes) % (POOL_SPLIT + 1);
    ERROR(err);

    if (policy_parse_key("p.yaml", NULL, (const char *)data, size, &policy, &err) < 0)
        REQUIRE(after_prefix(err.message, "p.yaml:"));
    else if (offering_make(policy, nodes[size % COUNT_OF(nodes)], layout != POOL_PLAIN, &offering, &err) == 0)
        check_offering(&offering, layout);
    REQUIRE(!err.message || is_printable(err.message));
    return 0;
}
