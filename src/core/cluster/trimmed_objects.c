#include "core/cluster/trimmed_objects.h"

#include "base/format.h"
#include "core/admission/pod_edit.h"
#include "core/card/drain.h"
#include "core/dra/device.h"
#include "core/policy/labels.h"
#include "core/request/resource_names.h"

json_t *json_printable(const char *text)
{
    CLEANUP_FREE char *clean = text ? printable(text) : NULL;

    return json_string(clean);
}

json_t *trim_metadata(const json_t *object)
{
    return json_build("{s:o*, s:o*}", "name", json_printable(json_string_at(object, "metadata.name")),
                      "namespace", json_printable(json_string_at(object, "metadata.namespace")));
}

json_t *object_condition(const json_t *object, const char *type)
{
    JSON_FOREACH(condition, json_at(object, "status.conditions"))
        if (streq(json_string_at(condition, "type"), type))
            return condition;
    return NULL;
}

const char *object_annotation(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(json_at(object, "metadata.annotations"), key));
}

const char *pod_gpu_limit(const json_t *pod)
{
    json_auto_t *containers = pod_containers(pod);
    const char *name;
    json_t *amount;

    JSON_FOREACH(container, containers)
        json_object_foreach(json_at(container, "resources.limits"), name, amount)
            if (resource_kind(name) != RESOURCE_FOREIGN && !amount_is_zero(json_string_value(amount)))
                return name;
    return NULL;
}

/* The table is only a cache. Each time that it has doubled, it drops the blocks that nothing else refers
 * to. */
static json_t *blocks;
static size_t swept_size;

void blocks_drop_unused(void)
{
    const char *key;
    json_t *block;
    void *next;

    json_object_foreach_safe(blocks, next, key, block)
        if (block->refcount == 1)
            json_object_del(blocks, key);
    swept_size = json_object_size(blocks);
}

json_t *block_of(json_t *value)
{
    json_t *id = json_digest(value), *known;
    json_auto_t *block = json_build("[o, o]", id, value);

    if (!blocks)
        blocks = json_object();
    if ((known = json_object_get(blocks, json_string_value(id))))
        return json_incref(known);
    if (json_object_size(blocks) >= 2 * swept_size)
        blocks_drop_unused();
    json_object_set(blocks, json_string_value(id), block);
    return TAKE(block);
}

/* An attribute's value, whatever its type. */
static json_t *attribute(const json_t *device, const char *name)
{
    json_t *value =
        json_object_iter_value(json_object_iter(json_object_get(json_at(device, "attributes"), name)));

    return json_is_string(value) ? json_printable(json_string_value(value)) : json_incref(value);
}

/* Leaves out what differs between cards of one model and config, and what changes as pods come and go. */
static json_t *trim_offer(const json_t *device, const char *suffix)
{
    static const char *const names[] = {"profile", "sharing", "shares", "resourceName",
                                        "family",  "rank",    "closed", ATTRIBUTE_MEMORY_LIMIT};
    json_t *offer = json_build("{s:o, s:O*, s:O*}", "suffix", json_printable(suffix), "memory",
                               json_at(device, "capacity.memory.value"), "counters",
                               json_at(json_array_get(json_at(device, "consumesCounters"), 0), "counters"));

    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set_new(offer, names[i], attribute(device, names[i]));
    for (const struct fit_attributes *fit = fit_attributes; fit < fit_attributes + MEASURE_COUNT; fit++) {
        json_object_set_new(offer, fit->above, attribute(device, fit->above));
        json_object_set_new(offer, fit->up_to, attribute(device, fit->up_to));
        json_object_set_new(offer, fit->hardware_above, attribute(device, fit->hardware_above));
    }
    return offer;
}

/* The card that a device or a counter set is named for: "gpu-3" of "gpu-3-mig-1g10gb-19-0". */
static json_t *card_named_in(json_t *cards, const char *name, const char **suffix)
{
    const char *number = after_prefix(name, "gpu-");
    size_t digits = number ? strspn(number, "0123456789") : 0;

    *suffix = digits ? number + digits : name + strlen(name);

    CLEANUP_FREE char *card = xstrndup(name, (size_t)(*suffix - name));
    CLEANUP_FREE char *clean = printable(card);
    return json_ensure(cards, clean, json_object());
}

static void describe_card(json_t *card, const json_t *device)
{
    json_t *parent = attribute(device, "parentUUID");

    json_object_set_new(card, "uuid", parent ? parent : attribute(device, "uuid"));
    json_object_set_new(card, "index", attribute(device, "index"));
    json_object_set_new(card, "product", attribute(device, "productName"));
    json_object_set_new(card, "architecture", attribute(device, "architecture"));
    json_object_set_new(card, "driver", attribute(device, "driverVersion"));
    json_object_set_new(card, "numa", attribute(device, "resource.kubernetes.io/numaNode"));
    json_object_set_new(card, "offers", json_array());
}

json_t *trim_resource_slice(json_t *resource_slice)
{
    const json_t *spec = json_at(resource_slice, "spec");
    const char *pool = json_string_at(spec, "pool.name"), *name, *suffix;
    bool foreign = false;

    if (!pool || !streq(json_string_at(spec, "driver"), DRIVER_NAME))
        return NULL;

    json_t *cards = json_object(), *card;

    JSON_FOREACH(device, json_at(spec, "devices")) {
        if (!json_at(device, "attributes.sharing") || !(name = json_string_at(device, "name"))) {
            foreign |= json_at(device, "attributes.productName") != NULL;
            continue;
        }
        if (json_at(device, "attributes.order"))
            continue;
        card = card_named_in(cards, name, &suffix);
        if (!json_at(card, "offers"))
            describe_card(card, device);
        json_object_set_new(card, "nvlink", attribute(device, "nvlinkGroup"));
        json_array_append_new(json_at(card, "offers"), trim_offer(device, suffix));
    }
    json_object_foreach(cards, name, card)
        json_object_set_new(card, "offers", block_of(json_incref(json_at(card, "offers"))));
    JSON_FOREACH(set, json_at(spec, "sharedCounters"))
        if ((name = json_string_at(set, "name")) && json_at(set, "counters"))
            json_object_set_new(card_named_in(cards, name, &suffix), "counters",
                                block_of(json_incref(json_at(set, "counters"))));

    return json_build("{s:o, s:o, s:I, s:I, s:b, s:b, s:o}", "metadata", trim_metadata(resource_slice),
                      "pool", json_printable(pool), "generation", json_integer_at(spec, "pool.generation"),
                      "count", json_integer_at(spec, "pool.resourceSliceCount"), "foreign", foreign,
                      "attachable", !json_at(spec, "nodeName"), "cards", cards);
}

json_t *trim_claim(json_t *claim)
{
    json_auto_t *devices = json_array(), *pods = json_array(), *uids = json_array();

    JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results"))
        if (streq(json_string_at(result, "driver"), DRIVER_NAME) && !json_true_at(result, "adminAccess") &&
            json_string_at(result, "pool") && json_string_at(result, "device"))
            json_array_append_new(devices,
                                  json_build("[o, o]", json_printable(json_string_at(result, "pool")),
                                             json_printable(json_string_at(result, "device"))));
    if (!json_array_size(devices))
        return NULL;
    JSON_FOREACH(consumer, json_at(claim, "status.reservedFor"))
        if (!json_at(consumer, "apiGroup") && streq(json_string_at(consumer, "resource"), "pods") &&
            json_array_append_new(pods, json_printable(json_string_at(consumer, "name"))) == 0)
            json_array_append_new(uids, json_build("s?", json_string_at(consumer, "uid")));
    return json_build("{s:o, s:O, s:O, s:O}", "metadata", trim_metadata(claim), "pods", pods, "uids", uids,
                      "devices", devices);
}

json_t *trim_node(json_t *node)
{
    const char *plugin_cards =
        json_string_value(json_object_get(json_at(node, "status.allocatable"), RESOURCE_GPU));
    const char *layout =
        json_string_value(json_object_get(json_at(node, "metadata.labels"), MIG_CONFIG_LABEL));

    return json_build("{s:o, s:b, s:b, s:o*, s:o*, s:o*, s:b, s:b, s:o*}", "metadata", trim_metadata(node),
                      "ready", streq(json_string_at(object_condition(node, "Ready"), "status"), "True"),
                      "cordoned", json_true_at(node, "spec.unschedulable"), "drain",
                      json_printable(object_annotation(node, DRAIN_ANNOTATION)), "drainState",
                      json_printable(object_annotation(node, DRAIN_STATE_ANNOTATION)), "runtime",
                      json_printable(json_string_at(node, "status.nodeInfo.containerRuntimeVersion")), "ours",
                      object_annotation(node, LABELS_ANNOTATION) != NULL, "pluginCards",
                      plugin_cards && !streq(plugin_cards, "0"), "migConfig", json_printable(layout));
}

json_t *trim_waiting_pod(json_t *pod)
{
    if (json_string_at(pod, "spec.nodeName") || !pod_request_text(pod) ||
        !streq(json_string_at(pod, "status.phase"), "Pending"))
        return NULL;
    return json_build("{s:o, s:s}", "metadata", trim_metadata(pod), "record", pod_request_text(pod));
}

json_t *objects_in_order(json_t *by_key)
{
    CLEANUP(strings_clear) strings keys = {0};
    json_t *objects = json_array(), *object;
    const char *key;

    json_object_foreach(by_key, key, object)
        VEC_PUSH(&keys, xstrdup(key));
    strings_sort(&keys);
    VEC_FOREACH(sorted, &keys)
        json_array_append(objects, json_object_get(by_key, *sorted));
    return objects;
}
