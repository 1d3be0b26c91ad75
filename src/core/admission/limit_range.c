#include "core/admission/limit_range.h"

#include "base/quantity.h"
#include "core/admission/pod_edit.h"
#include "core/request/resource_names.h"

#include <inttypes.h>
#include <sys/param.h>

static const char *const bounds[] = {"min", "max", "default", "defaultRequest", "maxLimitRequestRatio"};

/* Adds the GPU resources that one item of a LimitRange's `limits` names. */
static void add_resources(const json_t *item, strings *resources)
{
    const char *name;
    json_t *amount;

    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        json_object_foreach(json_at(item, bounds[i]), name, amount)
            if (resource_kind(name) != RESOURCE_FOREIGN)
                strings_add_once(resources, name);
}

json_t *trim_limit_range(json_t *limit_range)
{
    CLEANUP(strings_clear) strings resources = {0};

    JSON_FOREACH(item, json_at(limit_range, "spec.limits"))
        add_resources(item, &resources);
    if (!resources.count || !json_string_at(limit_range, "metadata.name"))
        return NULL;
    return json_build("{s:{s:O, s:O*}, s:O}", "metadata", "name", json_at(limit_range, "metadata.name"),
                      "namespace", json_at(limit_range, "metadata.namespace"), "limits",
                      json_at(limit_range, "spec.limits"));
}

static const char *bound_of(const json_t *item, const char *bound, const char *resource)
{
    return json_string_value(json_object_get(json_at(item, bound), resource));
}

const char *limit_range_forbidding_zero(json_t *ranges, const char *resource)
{
    JSON_FOREACH(range, ranges)
        JSON_FOREACH(item, json_at(range, "limits")) {
            const char *min = bound_of(item, "min", resource);

            if ((min && !amount_is_zero(min)) || bound_of(item, "maxLimitRequestRatio", resource))
                return json_string_at(range, "metadata.name");
        }
    return NULL;
}

/* Rounded down. An amount that cannot be read counts as `fallback`. */
static uint64_t number_of(const char *text, uint64_t fallback)
{
    struct quantity quantity;
    ERROR(ignored);

    if (!text || quantity_parse(text, &quantity, &ignored) < 0)
        return fallback;
    return quantity.value - !quantity.whole;
}

/* What the container asked for under that name. A size with no count beside it is one nvidia.com/gpu. */
static uint64_t amount_asked(const struct container_entry *entry, const char *resource)
{
    bool has_count = false;
    const char *name;
    json_t *amount;

    json_object_foreach(entry->limits, name, amount) {
        if (streq(name, resource))
            return number_of(json_string_value(amount), 0);
        has_count |= resource_kind(name) != RESOURCE_SIZE;
    }
    return !has_count && streq(resource, RESOURCE_GPU);
}

struct amounts {
    uint64_t container; /* the most that any one asked for */
    uint64_t pod;
};

/* As Kubernetes adds them up: an init container runs alone, beside the sidecars that started before it. */
static struct amounts amounts_asked(const struct pod_request *request, const json_t *pod,
                                    const char *resource)
{
    json_auto_t *containers = pod_containers(pod);
    size_t ordinary = json_array_size(json_at(pod, "spec.containers"));
    uint64_t running = 0, sidecars = 0;
    struct amounts amounts = {0};

    for (size_t i = 0; i < json_array_size(containers); i++) {
        const json_t *container = json_array_get(containers, i);
        const struct container_entry *entry =
            pod_request_container(request, json_string_at(container, "name"));
        uint64_t amount = entry ? amount_asked(entry, resource) : 0;

        amounts.container = MAX(amounts.container, amount);
        if (i < ordinary)
            running += amount;
        else if (container_is_sidecar(container))
            sidecars += amount;
        else
            amounts.pod = MAX(amounts.pod, sidecars + amount);
    }
    amounts.pod = MAX(amounts.pod, running + sidecars);
    return amounts;
}

static int check_maximum(json_t *ranges, const char *resource, struct amounts asked, struct error *err)
{
    JSON_FOREACH(range, ranges)
        JSON_FOREACH(item, json_at(range, "limits")) {
            const char *type = json_string_at(item, "type"), *max = bound_of(item, "max", resource);
            uint64_t amount = streq(type, "Pod") ? asked.pod : streq(type, "Container") ? asked.container : 0;

            if (amount > number_of(max, UINT64_MAX))
                return error_set(err,
                                 "LimitRange \"%s\": maximum %s usage per %s is %s, but limit is %" PRIu64,
                                 json_string_at(range, "metadata.name"), resource, type, max, amount);
        }
    return 0;
}

static int apply_to_resource(json_t *ranges, const struct pod_request *request, json_t *pod,
                             const char *resource, struct error *err)
{
    struct amounts asked = amounts_asked(request, pod, resource);
    const char *obstacle = limit_range_forbidding_zero(ranges, resource);
    json_auto_t *containers = pod_containers(pod);

    if (check_maximum(ranges, resource, asked, err) < 0)
        return -1;
    if (asked.pod && obstacle) {
        error_format(
            err, 0,
            "LimitRange \"%s\" sets a minimum or a ratio for %s, which Kubernetes checks after gpucarve has "
            "turned that limit into a claim",
            obstacle, resource);
        return error_hint(err,
                          "remove \"min\" and \"maxLimitRequestRatio\" for it; \"default\" and \"max\" work");
    }
    JSON_FOREACH(container, containers) {
        const struct container_entry *entry =
            pod_request_container(request, json_string_at(container, "name"));

        if (entry && amount_asked(entry, resource))
            container_set_limit(container, resource, json_string("0"));
    }
    return 0;
}

int limit_ranges_apply(json_t *ranges, const struct pod_request *request, json_t *pod, struct error *err)
{
    CLEANUP(strings_clear) strings resources = {0};

    JSON_FOREACH(range, ranges)
        JSON_FOREACH(item, json_at(range, "limits"))
            add_resources(item, &resources);
    VEC_FOREACH(resource, &resources)
        if (apply_to_resource(ranges, request, pod, *resource, err) < 0)
            return -1;
    return 0;
}
