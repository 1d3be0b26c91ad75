/* Conveniences over jansson. A path is keys with dots between them; a lookup takes NULL for the object, and
 * treats a value of another type as absent. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <jansson.h>

/* Declares `item` as each element of an array in turn. NULL counts as empty. */
#define JSON_FOREACH(item, array)                                                                            \
    for (json_t *item##_array = (array), *(item) = NULL; item##_array; item##_array = NULL)                  \
        for (size_t item##_index = 0; ((item) = json_array_get(item##_array, item##_index)); item##_index++)

json_t *json_at(const json_t *object, const char *path);
const char *json_string_at(const json_t *object, const char *path);
json_int_t json_integer_at(const json_t *object, const char *path);
bool json_true_at(const json_t *object, const char *path);

/* json_pack, for formats and values that cannot be wrong. It aborts if they are. */
json_t *json_build(const char *format, ...) __attribute__((returns_nonnull));
/* A JSON string from any bytes: if they are not UTF-8, those past ASCII become "?". */
json_t *json_from_text(const char *text);
json_t *json_from_strings(const strings *list);
strings json_to_strings(const json_t *array);

/* The value at `key`, after setting it to `fallback` if there was none. Takes over `fallback`. */
json_t *json_ensure(json_t *object, const char *key, json_t *fallback);

/* A parsed value can take a hundred times the memory of its text. A large real pod has a few thousand. */
#define JSON_VALUES_MAX 200000

/* Refuses more than JSON_VALUES_MAX before it builds any, with EMSGSIZE as the code. */
int json_parse(const char *data, size_t length, json_t **out, struct error *err);
int json_parse_up_to(size_t most_values, const char *data, size_t length, json_t **out, struct error *err);
/* Compact, with sorted keys: equal values give equal text. */
char *json_print(const json_t *value);
/* A hash of that text, against accidents and not against attackers. It is stored, so it must never change. */
json_t *json_digest(const json_t *value);
/* The same, of a value that is printed already. */
json_t *json_digest_printed(const char *text);
/* A hash for comparing within one process, and many times faster. */
json_t *json_fingerprint(json_t *value);
