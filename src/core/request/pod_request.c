#include "core/request/pod_request.h"

#include "core/request/resource_names.h"

#define RECORD_VERSION 1

void asker_clear(struct asker *asker)
{
    free(asker->container);
    free(asker->claim);
    json_decref(asker->limits);
    demand_clear(&asker->demand);
    *asker = (struct asker){0};
}

void record_clear(struct record *record)
{
    wishes_clear(&record->wishes);
    VEC_CLEAR(&record->askers, asker_clear);
}

const char *record_text(const json_t *pod)
{
    return json_string_value(json_object_get(json_at(pod, "metadata.annotations"), KEY_RECORD));
}

static int parse_asker(const json_t *json, struct record *record, struct error *err)
{
    CLEANUP(strings_clear) strings warnings = {0};
    CLEANUP(asker_clear)
    struct asker asker = {
        .container = xstrdup(json_string_at(json, "name")),
        .claim = xstrdup(json_string_at(json, "claim")),
        .limits = json_incref(json_at(json, "limits")),
    };
    const char *name;
    json_t *value;

    if (!asker.container || !asker.claim || !json_is_object(asker.limits))
        return error_set(err, "a container lacks its name, claim or limits");
    json_object_foreach(asker.limits, name, value)
        if (resource_kind(name) == RESOURCE_FOREIGN)
            return error_set(err, "\"%.100s\" is no GPU", name);
    if (demand_read(asker.limits, &record->wishes, &asker.demand, &warnings, err) < 0)
        return -1;
    if (!asker.demand.wanted.count)
        return error_set(err, "a container asks for nothing");
    VEC_PUSH(&record->askers, TAKE(asker));
    return 0;
}

static int parse(const char *text, struct record *out, struct error *err)
{
    json_auto_t *json = NULL;

    if (json_parse(text, strlen(text), &json, err) < 0)
        return -1;
    if (json_integer_at(json, "version") != RECORD_VERSION)
        return error_set(err, "its version is not %d", RECORD_VERSION);
    if (json_array_size(json_at(json, "containers")) > RECORD_MOST_ASKERS)
        return error_set(err, "it lists more than %d containers", RECORD_MOST_ASKERS);
    if (wishes_read(json_at(json, "annotations"), &out->wishes, err) < 0)
        return -1;
    JSON_FOREACH(container, json_at(json, "containers"))
        if (parse_asker(container, out, err) < 0)
            return -1;
    return 0;
}

int record_parse(const char *text, struct record *out, struct error *err)
{
    if (parse(text ? text : "", out, err) < 0)
        return error_wrap(err, "cannot read the annotation " KEY_RECORD ", which is gpucarve's own");
    return 0;
}

char *record_print(const struct record *record)
{
    json_t *containers = json_array();
    json_auto_t *json = json_build("{s:i, s:O*, s:o}", "version", RECORD_VERSION, "annotations",
                                   record->wishes.given, "containers", containers);

    VEC_FOREACH(asker, &record->askers)
        json_array_append_new(containers, json_build("{s:s, s:s, s:O}", "name", asker->container, "claim",
                                                     asker->claim, "limits", asker->limits));
    return json_print(json);
}

const struct asker *record_container(const struct record *record, const char *container)
{
    VEC_FOREACH(asker, &record->askers)
        if (streq(asker->container, container))
            return asker;
    return NULL;
}

const struct asker *record_owner(const struct record *record, const char *claim)
{
    VEC_FOREACH(asker, &record->askers)
        if (streq(asker->claim, claim))
            return asker;
    return NULL;
}

requests record_requests(const struct record *record)
{
    requests all = {0};

    VEC_FOREACH(asker, &record->askers)
        if (record_owner(record, asker->claim) == asker)
            VEC_FOREACH(request, &asker->demand.wanted)
                VEC_PUSH(&all, *request);
    return all;
}
