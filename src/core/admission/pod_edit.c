#include "core/admission/pod_edit.h"

#include "core/api/pod.h"
#include "core/dra/claim.h"
#include "core/request/resource_names.h"

#include <inttypes.h>

json_t *pod_containers(const json_t *pod)
{
    json_t *all = json_array();

    json_array_extend(all, json_at(pod, "spec.containers"));
    json_array_extend(all, json_at(pod, "spec.initContainers"));
    return all;
}

json_t *pod_container_named(const json_t *pod, const char *name)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers)
        if (streq(json_string_at(container, "name"), name))
            return container;
    return NULL;
}

bool container_is_sidecar(const json_t *init_container)
{
    return streq(json_string_at(init_container, "restartPolicy"), "Always");
}

/* Removes the elements of that name from the array at `key`, and the array if nothing else was in it. */
static bool remove_named(json_t *object, const char *key, const char *name)
{
    json_t *array = json_object_get(object, key), *rest = json_array();

    JSON_FOREACH(element, array)
        if (!streq(json_string_at(element, "name"), name))
            json_array_append(rest, element);

    bool found = json_array_size(rest) < json_array_size(array);
    if (json_array_size(rest))
        json_object_set(object, key, rest);
    else if (found)
        json_object_del(object, key);
    json_decref(rest);
    return found;
}

void container_drop_limits(json_t *container, json_t *limits)
{
    const char *name;
    json_t *value;

    /* A limit of zero stays. It is harmless, and must still mean "no GPU" if the pod is admitted again. */
    json_object_foreach(limits, name, value)
        if (!amount_is_zero(json_string_value(value)))
            container_set_limit(container, name, NULL);
}

void container_set_limit(json_t *container, const char *name, json_t *amount)
{
    static const char *const maps[] = {"limits", "requests"};
    json_t *resources = json_ensure(container, "resources", json_object());

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (amount)
            json_object_set(json_ensure(resources, maps[i], json_object()), name, amount);
        else
            json_object_del(json_object_get(resources, maps[i]), name);
    json_decref(amount);
}

void container_set_variable(json_t *container, const char *name, const char *value)
{
    remove_named(container, "env", name);
    /* It comes first, so that the container's own variables can refer to it. */
    json_array_insert_new(json_ensure(container, "env", json_array()), 0,
                          json_build("{s:s, s:s}", "name", name, "value", value));
}

static void add_variable(json_t *env, const char *name, const char *before, uint64_t amount,
                         const char *after)
{
    if (amount)
        json_array_append_new(env, json_build("{s:s, s:o}", "name", name, "value",
                                              json_sprintf("%s%" PRIu64 "%s", before, amount, after)));
}

static json_t *member_env(const struct size *own)
{
    json_t *env = json_array();

    add_variable(env, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=", own->of[MEASURE_MEMORY], "M");
    add_variable(env, "GPUCARVE_MEMORY_MIB", "", own->of[MEASURE_MEMORY], "");
    add_variable(env, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "", own->of[MEASURE_COMPUTE], "");
    return env;
}

static void remove_variables(json_t *container, json_t *env)
{
    JSON_FOREACH(variable, env)
        remove_named(container, "env", json_string_at(variable, "name"));
}

void container_attach(json_t *container, const struct container_entry *entry)
{
    json_t *resources = json_ensure(container, "resources", json_object());
    const char *request = entry->asked.own.of[MEASURE_MEMORY] ? CLAIM_GROUP_REQUEST : NULL;
    json_auto_t *env = member_env(&entry->asked.own);

    remove_named(resources, "claims", entry->claim);
    json_array_append_new(json_ensure(resources, "claims", json_array()),
                          json_build("{s:s, s:s*}", "name", entry->claim, "request", request));
    if (json_array_size(env)) {
        /* They come first, so that the container's own variables can refer to them. */
        remove_variables(container, env);
        json_array_extend(env, json_object_get(container, "env"));
        json_object_set(container, "env", env);
    }
}

bool container_detach(json_t *container, const struct container_entry *entry)
{
    json_auto_t *env = member_env(&entry->asked.own);

    remove_variables(container, env);
    return remove_named(json_at(container, "resources"), "claims", entry->claim);
}

void pod_add_claim(json_t *pod, json_t *reference)
{
    pod_drop_claim(pod, json_string_at(reference, "name"));
    json_array_append_new(json_ensure(json_at(pod, "spec"), "resourceClaims", json_array()), reference);
}

void pod_drop_claim(json_t *pod, const char *name)
{
    remove_named(json_at(pod, "spec"), "resourceClaims", name);
}

void pod_set_metadata(json_t *pod, const char *map, const char *key, const char *value)
{
    if (value)
        json_object_set_new(json_ensure(json_ensure(pod, "metadata", json_object()), map, json_object()), key,
                            json_string(value));
    else
        json_object_del(json_object_get(json_at(pod, "metadata"), map), key);
}

static bool is_empty_or(const char *text, const char *value)
{
    return !text || !*text || streq(text, value);
}

void pod_tolerate(json_t *pod, const char *key)
{
    json_t *spec = json_at(pod, "spec");

    JSON_FOREACH(toleration, json_at(spec, "tolerations"))
        if (streq(json_string_at(toleration, "operator"), "Exists") &&
            is_empty_or(json_string_at(toleration, "key"), key) &&
            is_empty_or(json_string_at(toleration, "effect"), "NoSchedule"))
            return;
    json_array_append_new(json_ensure(spec, "tolerations", json_array()),
                          json_build("{s:o, s:s, s:s}", "key", json_from_text(key), "operator", "Exists",
                                     "effect", "NoSchedule"));
}

static json_t *node_name_requirement(const char *node)
{
    return json_build("{s:s, s:s, s:[s]}", "key", "metadata.name", "operator", "In", "values", node);
}

bool pod_route_through_scheduler(json_t *pod)
{
    static const char *const path[] = {"affinity", "nodeAffinity", AFFINITY_REQUIRED};
    json_t *spec = json_at(pod, "spec"), *required = spec;
    const char *node = json_string_at(spec, "nodeName");

    if (!node || !*node)
        return false;
    for (size_t i = 0; i < COUNT_OF(path); i++)
        required = json_ensure(required, path[i], json_object());

    /* A node may satisfy any one of the terms, so we add the node's name to each. */
    JSON_FOREACH(term, json_ensure(required, "nodeSelectorTerms", json_build("[{}]")))
        json_array_append_new(json_ensure(term, "matchFields", json_array()), node_name_requirement(node));
    json_object_del(spec, "nodeName");
    return true;
}

bool pod_is_pinned_to(const json_t *pod, const char *node)
{
    json_auto_t *wanted = node_name_requirement(node);

    JSON_FOREACH(term, json_at(pod, "spec.affinity.nodeAffinity." AFFINITY_REQUIRED ".nodeSelectorTerms"))
        JSON_FOREACH(requirement, json_at(term, "matchFields"))
            if (json_equal(requirement, wanted))
                return true;
    return false;
}

/* No node has the label. It only tells this term from one that a user wrote. */
json_t *affinity_for_planned_node(const char *node)
{
    return json_build("[{s:i, s:{s:[o], s:[{s:s, s:s}]}}]", "weight", 100, "preference", "matchFields",
                      node_name_requirement(node), "matchExpressions", "key", PLANNER_GATE, "operator",
                      "DoesNotExist");
}

const char *pod_planned_node(const json_t *pod)
{
    const json_t *terms = json_at(pod, "spec.affinity.nodeAffinity." AFFINITY_PREFERRED);
    const json_t *field = json_array_get(json_at(json_array_get(terms, 0), "preference.matchFields"), 0);
    const char *node = json_string_value(json_array_get(json_at(field, "values"), 0));
    json_auto_t *planned = node ? affinity_for_planned_node(node) : NULL;

    return json_equal(terms, planned) ? node : NULL;
}
