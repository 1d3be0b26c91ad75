#include "core/admission/authorship.h"

static json_t *managers_of(const json_t *pod)
{
    return json_at(pod, "metadata.managedFields");
}

static json_t *field(const json_t *fields, const char *name)
{
    CLEANUP_FREE char *key = xasprintf("f:%s", name);

    return json_object_get(fields, key);
}

/* The fields of a container that one manager has set, or NULL. Kubernetes allows no name that needs
 * escapes. */
static json_t *container_fields(const json_t *manager, const json_t *container)
{
    const char *name = json_string_at(container, "name");
    CLEANUP_FREE char *key = xasprintf("k:{\"name\":\"%s\"}", name ? name : "");
    json_t *fields = json_object_get(json_at(manager, "fieldsV1.f:spec.f:containers"), key);

    return fields ? fields : json_object_get(json_at(manager, "fieldsV1.f:spec.f:initContainers"), key);
}

bool author_wrote_container(const json_t *pod, const json_t *container)
{
    JSON_FOREACH(manager, managers_of(pod))
        if (container_fields(manager, container))
            return true;
    return !json_array_size(managers_of(pod));
}

bool author_wrote_limit(const json_t *pod, const json_t *container, const char *name)
{
    JSON_FOREACH(manager, managers_of(pod))
        if (field(json_at(container_fields(manager, container), "f:resources.f:limits"), name))
            return true;
    return !json_array_size(managers_of(pod));
}

bool author_wrote_annotation(const json_t *pod, const char *key)
{
    JSON_FOREACH(manager, managers_of(pod))
        if (field(json_at(manager, "fieldsV1.f:metadata.f:annotations"), key))
            return true;
    return false;
}

void author_forget_annotation(json_t *pod, const char *key)
{
    CLEANUP_FREE char *name = xasprintf("f:%s", key);

    JSON_FOREACH(manager, managers_of(pod))
        json_object_del(json_at(manager, "fieldsV1.f:metadata.f:annotations"), name);
}
