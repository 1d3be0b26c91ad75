#include "base/json_salvage.h"

#include <ctype.h>
#include <errno.h>

/* Below this depth, a container that jansson refuses becomes null as a whole. Each level costs one more pass
 * over the text, and nothing that gpucarve reads of an object is deeper. */
#define DEPTH_MAX 12

/* Text from `at` up to, but not including, `end`. */
struct span {
    const char *at, *end;
};

static void skip_spaces(struct span *text)
{
    while (text->at < text->end && isspace((unsigned char)*text->at))
        text->at++;
}

/* Removes the start of `text`, up to the first `separator` that is outside strings and brackets, and returns
 * it. */
static struct span take_until(struct span *text, char separator)
{
    skip_spaces(text);

    struct span part = {text->at, text->at};
    bool in_string = false;

    for (size_t depth = 0; part.end < text->end && (in_string || depth || *part.end != separator);
         part.end++) {
        if (in_string && *part.end == '\\' && part.end + 1 < text->end)
            part.end++;
        else if (*part.end == '"')
            in_string = !in_string;
        else if (!in_string && (*part.end == '[' || *part.end == '{'))
            depth++;
        else if (!in_string && depth && (*part.end == ']' || *part.end == '}'))
            depth--;
    }
    text->at = part.end + (part.end < text->end);
    while (part.end > part.at && isspace((unsigned char)part.end[-1]))
        part.end--;
    return part;
}

static bool is_between(struct span text, char first, char last)
{
    return text.end - text.at >= 2 && *text.at == first && text.end[-1] == last;
}

static json_t *parse(struct span text)
{
    return json_loadb(text.at, (size_t)(text.end - text.at), JSON_DECODE_ANY, NULL);
}

static json_t *salvage_string(struct span text)
{
    CLEANUP_FREE char *plain = xcalloc((size_t)(text.end - text.at), 1);
    char *end = plain;

    for (const char *at = text.at; at < text.end; at++) {
        if (*at == '\\' && text.end - at > 6 && at[1] == 'u') {
            *end++ = '?';
            at += 5;
        } else {
            if (*at == '\\' && at + 1 < text.end)
                *end++ = *at++;
            *end++ = (char)(*at & 0x80 ? '?' : *at);
        }
    }
    return parse((struct span){plain, end});
}

static json_t *salvage(struct span text, unsigned depth, json_t *damaged);

static json_t *parse_or_salvage(struct span text, unsigned depth, json_t *damaged)
{
    json_t *value = parse(text);

    return value ? value : salvage(text, depth, damaged);
}

static json_t *salvage_array(struct span inside, unsigned depth, json_t *damaged)
{
    json_auto_t *array = json_array();

    while (inside.at < inside.end)
        if (json_array_append_new(array, parse_or_salvage(take_until(&inside, ','), depth + 1, damaged)) < 0)
            return NULL;
    return json_incref(array);
}

static json_t *salvage_object(struct span inside, unsigned depth, json_t *damaged)
{
    json_auto_t *object = json_object();

    while (inside.at < inside.end) {
        json_auto_t *key = parse_or_salvage(take_until(&inside, ':'), DEPTH_MAX, NULL);
        json_auto_t *value = parse_or_salvage(take_until(&inside, ','), depth + 1, damaged);

        if (json_object_set(object, json_string_value(key), value) < 0)
            return NULL;
    }
    if (json_string_at(object, "metadata.name"))
        json_array_append(damaged, object);
    return json_incref(object);
}

/* For a value that jansson has refused. NULL if it is not JSON at all. */
static json_t *salvage(struct span text, unsigned depth, json_t *damaged)
{
    if (is_between(text, '"', '"'))
        return salvage_string(text);
    if (is_between(text, '[', ']'))
        return depth < DEPTH_MAX ? salvage_array((struct span){text.at + 1, text.end - 1}, depth, damaged)
                                 : json_null();
    if (is_between(text, '{', '}'))
        return depth < DEPTH_MAX ? salvage_object((struct span){text.at + 1, text.end - 1}, depth, damaged)
                                 : json_null();
    return text.at < text.end && (*text.at == '-' || isdigit((unsigned char)*text.at)) ? json_null() : NULL;
}

int json_salvage(size_t most_values, const char *data, size_t length, json_t **out, json_t *damaged,
                 struct error *err)
{
    if (json_parse_up_to(most_values, data, length, out, err) == 0)
        return 0;
    if (err->code == EMSGSIZE || !length)
        return -1;

    struct span rest = {data, data + length}, whole = take_until(&rest, ',');

    if (rest.at < rest.end || !is_between(whole, '{', '}') || !(*out = salvage(whole, 0, damaged)))
        return -1;
    error_clear(err);
    return 0;
}
