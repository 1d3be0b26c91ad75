#include "core/reconcile/actions.h"

struct api_write *actions_write(struct actions *actions, enum write_verb verb, enum api_kind kind,
                                json_t *object, json_t *body)
{
    return VEC_PUSH(&actions->writes,
                    {.verb = verb, .kind = kind, .object = json_incref(object), .body = body});
}

void actions_set_metadata(struct actions *actions, enum api_kind kind, json_t *object, const char *map,
                          const char *key, const char *value)
{
    actions_write(actions, WRITE_PATCH, kind, object,
                  json_build("{s:{s:{s:s?}}}", "metadata", map, key, value));
}

static PRINTF(5, 0) void add_event(struct actions *actions, const json_t *pod, const char *reason,
                                   bool normal, const char *format, va_list args)
{
    struct text message = {0};

    text_vadd(&message, format, args);
    actions->subjects = actions->subjects ? actions->subjects : json_array();
    json_array_append_new(actions->subjects, json_build("{s:O?,s:O?}", "metadata", json_at(pod, "metadata"),
                                                        "uid", json_at(pod, "uid")));
    VEC_PUSH(&actions->events, {json_array_get(actions->subjects, json_array_size(actions->subjects) - 1),
                                reason, text_take(&message), normal});
}

void actions_warn(struct actions *actions, const json_t *pod, const char *reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_event(actions, pod, reason, false, format, args);
    va_end(args);
}

void actions_tell(struct actions *actions, const json_t *pod, const char *reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add_event(actions, pod, reason, true, format, args);
    va_end(args);
}

void actions_clear(struct actions *actions)
{
    VEC_FOREACH(write, &actions->writes) {
        json_decref(write->object);
        json_decref(write->body);
        json_decref(write->waiting_pods);
        free(write->log);
    }
    VEC_FOREACH(event, &actions->events)
        free(event->message);
    VEC_FREE(&actions->writes);
    VEC_FREE(&actions->events);
    strings_clear(&actions->log_warnings);
    json_decref(TAKE(actions->subjects));
}

char *api_write_key(const struct api_write *write)
{
    const char *namespace = json_string_at(write->object, "metadata.namespace");
    const char *version = json_string_at(write->object, "metadata.resourceVersion");

    if (!version)
        version = json_string_at(write->object, "uid");
    return xasprintf("%d %d %s/%s %s", write->verb, write->kind, namespace ? namespace : "",
                     json_string_at(write->object, "metadata.name"), version ? version : "");
}

bool write_has_failed(const json_t *failed, enum write_verb verb, enum api_kind kind, json_t *object)
{
    CLEANUP_FREE char *key = api_write_key(&(struct api_write){.verb = verb, .kind = kind, .object = object});

    return json_object_get(failed, key);
}
