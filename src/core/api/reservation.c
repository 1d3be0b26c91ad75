#include "core/api/reservation.h"

bool device_is_of_card(const char *device, const char *card)
{
    const char *rest = after_prefix(device, card);

    return rest && (!*rest || *rest == '-');
}

json_t *annotation_object(const char *text)
{
    json_auto_t *value = NULL;
    ERROR(ignored);

    return text && json_parse(text, strlen(text), &value, &ignored) == 0 && json_is_object(value)
               ? TAKE(value)
               : NULL;
}

json_t *taints_without(json_t *taints, const char *key)
{
    json_t *others = json_array();

    JSON_FOREACH(taint, taints)
        if (!streq(json_string_at(taint, "key"), key))
            json_array_append(others, taint);
    return others;
}
