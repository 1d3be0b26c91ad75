#include "core/ledger/slice_origin.h"

#define UNIT_COUNTER_PREFIX "memory-slice"

static const char *attribute(const json_t *device, const char *name)
{
    return json_string_at(json_object_get(json_at(device, "attributes"), name), "string");
}

static json_t *consumption(const json_t *device)
{
    return json_array_get(json_at(device, "consumesCounters"), 0);
}

/* NVIDIA's driver publishes under the same driver name, but without the attribute `sharing`. */
static bool is_open_slice(const json_t *device)
{
    return consumption(device) && streq(attribute(device, "type"), "mig") &&
           streq(attribute(device, "sharing"), "none") && !attribute(device, "closed");
}

/* Whether two slices cover the same unit of a card's memory. */
static bool overlap(const json_t *a, const json_t *b)
{
    const char *name;
    json_t *amount;

    if (!json_equal(json_at(consumption(a), "counterSet"), json_at(consumption(b), "counterSet")))
        return false;
    json_object_foreach(json_at(consumption(a), "counters"), name, amount)
        if (after_prefix(name, UNIT_COUNTER_PREFIX) &&
            json_object_get(json_at(consumption(b), "counters"), name))
            return true;
    return false;
}

strings slices_not_foreign(json_t *resource_slices)
{
    json_auto_t *open = json_array();
    strings names = {0};

    JSON_FOREACH(resource_slice, resource_slices)
        JSON_FOREACH(device, json_at(resource_slice, "spec.devices"))
            if (is_open_slice(device))
                json_array_append(open, device);
    JSON_FOREACH(slice, open)
        JSON_FOREACH(other, open)
            if (other != slice && overlap(slice, other))
                strings_add_once(&names, json_string_at(slice, "name"));
    return names;
}
