#include "support/pods.h"

#include "support/quoted.h"

json_t *pod_of(const char *annotations, const char *containers, const char *init_containers)
{
    return quoted("{'metadata': {'annotations': {%s}}, 'spec': {'containers': [%s], 'initContainers': [%s]}}",
                  annotations, containers, init_containers);
}

json_t *first_container(const json_t *pod)
{
    return json_array_get(json_at(pod, "spec.containers"), 0);
}

static json_t *fields_of_map(json_t *map)
{
    json_t *fields = json_object(), *value;
    const char *key;

    json_object_foreach(map, key, value) {
        CLEANUP_FREE char *field = xasprintf("f:%s", key);

        json_object_set_new(fields, field, json_object());
    }
    return fields;
}

static json_t *fields_of_containers(json_t *containers)
{
    json_t *fields = json_object();

    JSON_FOREACH(container, containers) {
        CLEANUP_FREE char *key = xasprintf("k:{\"name\":\"%s\"}", json_string_at(container, "name"));

        json_object_set_new(fields, key,
                            json_build("{s:{s:o}}", "f:resources", "f:limits",
                                       fields_of_map(json_at(container, "resources.limits"))));
    }
    return fields;
}

json_t *as_submitted(json_t *pod)
{
    json_object_set_new(json_at(pod, "metadata"), "managedFields",
                        json_build("[{s:{s:{s:o}, s:{s:o, s:o}}}]", "fieldsV1", "f:metadata", "f:annotations",
                                   fields_of_map(json_at(pod, "metadata.annotations")), "f:spec",
                                   "f:containers", fields_of_containers(json_at(pod, "spec.containers")),
                                   "f:initContainers",
                                   fields_of_containers(json_at(pod, "spec.initContainers"))));
    return pod;
}
