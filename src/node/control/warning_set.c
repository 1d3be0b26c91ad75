#include "node/control/warning_set.h"

#include "base/log.h"

#define WARNINGS_IN_EVENT_MAX 3

void warning_set_update(struct warning_set *set, const struct node_env *env, const char *reason,
                        const strings *warnings)
{
    CLEANUP(text_clear) struct text message = {0};
    json_t *current = json_object();
    size_t count = 0;

    VEC_FOREACH(warning, warnings) {
        bool is_new = !json_object_get(set->current, *warning) && !json_object_get(current, *warning);

        json_object_set_new_nocheck(current, *warning, json_true());
        if (is_new && ++count <= WARNINGS_IN_EVENT_MAX)
            text_join(&message, "; ", "%s", *warning);
        else if (is_new)
            log_warning("%s", *warning);
    }
    if (count > WARNINGS_IN_EVENT_MAX)
        text_add(&message, "; and %zu more, which the node daemon's log lists",
                 count - WARNINGS_IN_EVENT_MAX);
    if (count)
        node_warn(env, reason, "%s", message.data);
    json_decref(set->current);
    set->current = current;
}

void warning_set_clear(struct warning_set *set)
{
    json_decref(TAKE(set->current));
}
