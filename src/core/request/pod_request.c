#include "core/request/pod_request.h"

#include "core/request/peer_annotations.h"
#include "core/request/resource_names.h"

#define RECORD_VERSION 1

void container_entry_clear(struct container_entry *entry)
{
    free(entry->container);
    free(entry->claim);
    json_decref(entry->limits);
    json_decref(entry->written);
    container_request_clear(&entry->asked);
    *entry = (struct container_entry){0};
}

void pod_request_clear(struct pod_request *pod_request)
{
    request_annotations_clear(&pod_request->annotations);
    VEC_CLEAR(&pod_request->containers, container_entry_clear);
}

const char *pod_request_text(const json_t *pod)
{
    return json_string_value(json_object_get(json_at(pod, "metadata.annotations"), KEY_REQUEST));
}

static int parse_container_entry(const json_t *json, struct pod_request *pod_request, struct error *err)
{
    CLEANUP(strings_clear) strings warnings = {0};
    CLEANUP(container_entry_clear)
    struct container_entry entry = {
        .container = xstrdup(json_string_at(json, "name")),
        .claim = xstrdup(json_string_at(json, "claim")),
        .limits = json_incref(json_at(json, "limits")),
        .written = json_incref(json_at(json, "written")),
    };
    const char *name;
    json_t *value;

    if (!entry.container || !entry.claim || !json_is_object(entry.limits))
        return error_set(err, "a container lacks its name, claim or limits");
    json_object_foreach(entry.limits, name, value)
        if (resource_kind(name) == RESOURCE_FOREIGN)
            return error_set(err, "\"%.100s\" is no GPU", name);
    if (container_request_read(entry.limits, &pod_request->annotations, &entry.asked, &warnings, err) < 0)
        return -1;
    if (!entry.asked.wanted.count)
        return error_set(err, "a container asks for nothing");
    VEC_PUSH(&pod_request->containers, TAKE(entry));
    return 0;
}

static int parse(const char *text, struct pod_request *out, struct error *err)
{
    json_auto_t *json = NULL;

    if (json_parse(text, strlen(text), &json, err) < 0)
        return -1;
    if (json_integer_at(json, "version") != RECORD_VERSION)
        return error_set(err, "its version is not %d", RECORD_VERSION);
    if (json_array_size(json_at(json, "containers")) > POD_REQUEST_CONTAINERS_MAX)
        return error_set(err, "it lists more than %d containers", POD_REQUEST_CONTAINERS_MAX);
    if (request_annotations_read(json_at(json, "annotations"), &out->annotations, err) < 0 ||
        peer_annotations_read(json_at(json, "annotations"), &out->annotations, err) < 0)
        return -1;
    JSON_FOREACH(container, json_at(json, "containers"))
        if (parse_container_entry(container, out, err) < 0)
            return -1;
    return 0;
}

int pod_request_parse(const char *text, struct pod_request *out, struct error *err)
{
    if (parse(text ? text : "", out, err) < 0)
        return error_wrap(err, "cannot read the annotation " KEY_REQUEST ", which is gpucarve's own");
    return 0;
}

char *pod_request_print(const struct pod_request *pod_request)
{
    json_t *containers = json_array();
    json_auto_t *json = json_build("{s:i, s:O*, s:o}", "version", RECORD_VERSION, "annotations",
                                   pod_request->annotations.given, "containers", containers);

    VEC_FOREACH(entry, &pod_request->containers)
        json_array_append_new(containers,
                              json_build("{s:s, s:s, s:O, s:O*}", "name", entry->container, "claim",
                                         entry->claim, "limits", entry->limits, "written", entry->written));
    return json_print(json);
}

const struct container_entry *pod_request_container(const struct pod_request *pod_request,
                                                    const char *container)
{
    VEC_FOREACH(entry, &pod_request->containers)
        if (streq(entry->container, container))
            return entry;
    return NULL;
}

const struct container_entry *pod_request_owner(const struct pod_request *pod_request, const char *claim)
{
    VEC_FOREACH(entry, &pod_request->containers)
        if (streq(entry->claim, claim))
            return entry;
    return NULL;
}

requests pod_request_all(const struct pod_request *pod_request)
{
    requests all = {0};

    VEC_FOREACH(entry, &pod_request->containers)
        if (pod_request_owner(pod_request, entry->claim) == entry)
            VEC_FOREACH(request, &entry->asked.wanted)
                VEC_PUSH(&all, *request);
    return all;
}
