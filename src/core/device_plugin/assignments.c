#include "core/device_plugin/assignments.h"

#include "core/api/pod.h"

static const struct field assignment_fields[] = {
    FIELD(struct assignment, namespace, "namespace"),         FIELD(struct assignment, pod, "pod"),
    FIELD(struct assignment, container, "container"),         FIELD(struct assignment, resource, "resource"),
    FIELD_LIST(struct assignment, ids, "ids", string_fields), {0},
};

static struct assignment *find(const assignments *list, const char *namespace, const char *pod,
                               const char *container, const char *resource)
{
    VEC_FOREACH(assignment, list)
        if (streq(assignment->pod, pod) && streq(assignment->namespace, namespace) &&
            streq(assignment->container, container) && streq(assignment->resource, resource))
            return assignment;
    return NULL;
}

void assignments_add(assignments *list, const char *namespace, const char *pod, const char *container,
                     const char *resource, const char *id)
{
    struct assignment *assignment = find(list, namespace, pod, container, resource);

    if (!assignment)
        assignment = VEC_PUSH(list, {.namespace = xstrdup(namespace),
                                     .pod = xstrdup(pod),
                                     .container = xstrdup(container),
                                     .resource = xstrdup(resource)});
    strings_add_once(&assignment->ids, id);
}

void assignments_clear(assignments *list)
{
    VEC_FOREACH(assignment, list)
        fields_clear(assignment_fields, assignment);
    VEC_FREE(list);
}

json_t *assignment_pod(const struct assignment *assignment, json_t *pods)
{
    JSON_FOREACH(pod, pods)
        if (streq(json_string_at(pod, "metadata.name"), assignment->pod) &&
            streq(json_string_at(pod, "metadata.namespace"), assignment->namespace))
            return pod;
    return NULL;
}

static bool is_initialized(const json_t *pod)
{
    JSON_FOREACH(condition, json_at(pod, "status.conditions"))
        if (streq(json_string_at(condition, "type"), "Initialized") &&
            streq(json_string_at(condition, "status"), "True"))
            /* The condition stays true when a new sandbox runs the init containers again. */
            return !streq(json_string_at(pod, "status.phase"), "Pending");
    return false;
}

static void add_unaccounted(strings *resources, const assignments *list, const json_t *pod,
                            const json_t *container)
{
    const char *resource;
    json_t *amount;

    json_object_foreach(json_at(container, "resources.limits"), resource, amount)
        if (!streq(json_string_value(amount), "0") &&
            !find(list, json_string_at(pod, "metadata.namespace"), json_string_at(pod, "metadata.name"),
                  json_string_at(container, "name"), resource))
            strings_add_once(resources, resource);
}

strings resources_unaccounted(const assignments *list, json_t *pods)
{
    strings resources = {0};

    JSON_FOREACH(pod, pods) {
        if (pod_has_ended(pod))
            continue;
        JSON_FOREACH(container, json_at(pod, "spec.containers"))
            add_unaccounted(&resources, list, pod, container);
        JSON_FOREACH(container, json_at(pod, "spec.initContainers"))
            if (!is_initialized(pod) || streq(json_string_at(container, "restartPolicy"), "Always"))
                add_unaccounted(&resources, list, pod, container);
    }
    return resources;
}

bool grant_may_be_needed(const struct grant *grant, const char *resource, const strings *unaccounted,
                         json_t *pods)
{
    VEC_FOREACH(user, &grant->pods)
        JSON_FOREACH(pod, pods)
            if (streq(json_string_at(pod, "metadata.uid"), user->uid) && !pod_has_ended(pod))
                return true;
    return !grant->pods.count && resource && strings_contain(unaccounted, resource);
}
