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

void actions_warn(struct actions *actions, const json_t *pod, const char *reason, const char *format, ...)
{
    struct text message = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);
    VEC_PUSH(&actions->warnings, {pod, reason, text_take(&message)});
}

void actions_clear(struct actions *actions)
{
    VEC_FOREACH(write, &actions->writes) {
        json_decref(write->object);
        json_decref(write->body);
        json_decref(write->waiting_pods);
        free(write->log);
    }
    VEC_FOREACH(warning, &actions->warnings)
        free(warning->message);
    VEC_FREE(&actions->writes);
    VEC_FREE(&actions->warnings);
    strings_clear(&actions->log_warnings);
}
