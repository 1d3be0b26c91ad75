#include "base/json.h"

#include <errno.h>
#include <stdio.h>

json_t *json_at(const json_t *object, const char *path)
{
    for (;;) {
        size_t length = strcspn(path, ".");
        CLEANUP_FREE char *key = path[length] ? xstrndup(path, length) : NULL;

        if (!key)
            return json_object_get(object, path);
        object = json_object_get(object, key);
        path += length + 1;
    }
}

const char *json_string_at(const json_t *object, const char *path)
{
    return json_string_value(json_at(object, path));
}

json_int_t json_integer_at(const json_t *object, const char *path)
{
    return json_integer_value(json_at(object, path));
}

bool json_true_at(const json_t *object, const char *path)
{
    const json_t *value = json_at(object, path);

    return json_is_true(value);
}

json_t *json_build(const char *format, ...)
{
    json_error_t problem;
    va_list args;

    va_start(args, format);
    json_t *value = json_vpack_ex(&problem, 0, format, args);
    va_end(args);
    if (!value) {
        fprintf(stderr, "gpucarve: cannot build %s: %s\n", format, problem.text);
        abort();
    }
    return value;
}

json_t *json_from_text(const char *text)
{
    json_t *value = json_string(text);

    if (value || !text)
        return value;

    CLEANUP_FREE char *ascii = xstrdup(text);
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    return json_string(ascii);
}

json_t *json_from_strings(const strings *list)
{
    json_t *array = json_array();

    VEC_FOREACH(item, list)
        json_array_append_new(array, json_from_text(*item));
    return array;
}

strings json_to_strings(const json_t *array)
{
    strings list = {0};

    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));

        if (item)
            VEC_PUSH(&list, xstrdup(item));
    }
    return list;
}

json_t *json_ensure(json_t *object, const char *key, json_t *fallback)
{
    json_t *present = json_object_get(object, key);

    if (present && !json_is_null(present)) {
        json_decref(fallback);
        return present;
    }
    json_object_set_new(object, key, fallback);
    return json_object_get(object, key);
}

/* The brackets and commas outside strings: about one for each value. */
static size_t count_values(const char *data, size_t length)
{
    bool in_string = false;
    size_t count = 0;

    for (size_t i = 0; i < length; i++) {
        if (in_string && data[i] == '\\')
            i++;
        else if (data[i] == '"')
            in_string = !in_string;
        else if (!in_string)
            count += data[i] == ',' || data[i] == '[' || data[i] == '{';
    }
    return count;
}

int json_parse(const char *data, size_t length, json_t **out, struct error *err)
{
    return json_parse_up_to(JSON_VALUES_MAX, data, length, out, err);
}

int json_parse_up_to(size_t most_values, const char *data, size_t length, json_t **out, struct error *err)
{
    json_error_t problem;

    *out = NULL;
    if (length > most_values && count_values(data, length) > most_values)
        return error_code(err, EMSGSIZE, "it holds more than %zu values", most_values);
    *out = json_loadb(data ? data : "", length, 0, &problem);
    if (!*out)
        return error_set(err, "not JSON: %s, at byte %d", problem.text, problem.position);
    return 0;
}

char *json_print(const json_t *value)
{
    return allocated(json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY));
}

/* FNV-1a. */
static uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
    return hash;
}

json_t *json_digest_printed(const char *text)
{
    return json_sprintf("%016llx", (unsigned long long)hash_text(0xcbf29ce484222325, text, strlen(text)));
}

json_t *json_digest(const json_t *value)
{
    CLEANUP_FREE char *text = value ? json_print(value) : NULL;

    return json_digest_printed(text ? text : "");
}

/* The last step of SplitMix64. */
static uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

static uint64_t hash_value(json_t *value)
{
    uint64_t hash = mix(1 + json_typeof(value));
    double real = json_real_value(value);
    const char *key;
    json_t *member;

    /* A sum, since the order of keys means nothing. */
    json_object_foreach(value, key, member)
        hash += mix(hash_text(hash_value(member), key, strlen(key)));
    JSON_FOREACH(item, value)
        hash = mix(hash + hash_value(item));
    if (json_is_real(value))
        hash = hash_text(hash, (const char *)&real, sizeof(real));
    if (json_is_string(value))
        hash = hash_text(hash, json_string_value(value), json_string_length(value));
    return mix(hash + (uint64_t)json_integer_value(value));
}

json_t *json_fingerprint(json_t *value)
{
    return json_integer((json_int_t)hash_value(value));
}
