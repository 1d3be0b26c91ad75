/* Strings: building, listing, comparing and parsing them. */
#pragma once

#include "base/vec.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

/* A string under construction. A zeroed one is empty, with NULL for its data. */
struct text {
    char *data;
    size_t length;
};

void text_add(struct text *text, const char *format, ...) PRINTF(2, 3);
void text_vadd(struct text *text, const char *format, va_list args) PRINTF(2, 0);
/* Adds `separator` first, unless the text is empty. */
void text_join(struct text *text, const char *separator, const char *format, ...) PRINTF(3, 4);
/* Hands over the string, which is never NULL, and leaves the text empty. */
char *text_take(struct text *text);
void text_clear(struct text *text);

/* A list that owns its strings. */
typedef VEC(char *) strings;

void strings_add(strings *list, const char *format, ...) PRINTF(2, 3);
bool strings_contain(const strings *list, const char *wanted);
/* Takes out every copy of `unwanted`, which may be one of them. */
void strings_remove(strings *list, const char *unwanted);
/* Adds a copy, unless the list has one. Returns whether it did. */
bool strings_add_once(strings *list, const char *text);
char *strings_join(const strings *list, const char *separator);
/* The parts between any of `separators`, without the spaces around them. Empty parts are left out. */
strings strings_split(const char *text, const char *separators);
void strings_sort(strings *list);
void strings_clear(strings *list);

/* NULL equals only NULL. */
bool streq(const char *a, const char *b);
/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *after_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);
/* Frees `*field` and puts a copy of `value` there. */
void replace_string(char **field, const char *value);

/* Accepts decimal digits only, and the whole of `text`. */
bool parse_unsigned(const char *text, uint64_t max, uint64_t *out);

/* A copy with "; " for each line break, and "?" for every other control character and each byte that is not
 * UTF-8. */
char *one_line(const char *text);

/* Takes over `text`, and cuts out its middle if it is longer than any message should be. A message that
 * quotes outside text is then of bounded length, and still has its start and its conclusion. */
char *shortened(char *text);

/* The word of the NULL-terminated list that `typed` is most likely a typo of, or NULL. */
const char *closest_word(const char *typed, const char *const *words);
