#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#define MESSAGE_BYTES_MAX 1500
#define SHORTENED_HEAD_BYTES 300
#define SHORTENED_TAIL_BYTES 400

void text_vadd(struct text *text, const char *format, va_list args)
{
    va_list measured;

    va_copy(measured, args);
    size_t added = (size_t)vsnprintf(NULL, 0, format, measured);
    va_end(measured);

    text->data = allocated(realloc(text->data, text->length + added + 1));
    vsnprintf(text->data + text->length, added + 1, format, args);
    text->length += added;
}

void text_add(struct text *text, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_vadd(text, format, args);
    va_end(args);
}

void text_join(struct text *text, const char *separator, const char *format, ...)
{
    va_list args;

    if (text->length)
        text_add(text, "%s", separator);
    va_start(args, format);
    text_vadd(text, format, args);
    va_end(args);
}

char *text_take(struct text *text)
{
    text->length = 0;
    return text->data ? TAKE(text->data) : xstrdup("");
}

void text_clear(struct text *text)
{
    free(TAKE(*text).data);
}

void strings_add(strings *list, const char *format, ...)
{
    struct text text = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&text, format, args);
    va_end(args);
    VEC_PUSH(list, text.data);
}

bool strings_contain(const strings *list, const char *wanted)
{
    VEC_FOREACH(item, list)
        if (streq(*item, wanted))
            return true;
    return false;
}

void strings_remove(strings *list, const char *unwanted)
{
    CLEANUP_FREE char *copy = xstrdup(unwanted);

    for (size_t i = list->count; i-- > 0;)
        if (streq(list->items[i], copy)) {
            free(list->items[i]);
            VEC_REMOVE(list, &list->items[i]);
        }
}

bool strings_add_once(strings *list, const char *text)
{
    if (strings_contain(list, text))
        return false;
    VEC_PUSH(list, xstrdup(text));
    return true;
}

char *strings_join(const strings *list, const char *separator)
{
    struct text text = {0};

    VEC_FOREACH(item, list)
        text_join(&text, separator, "%s", *item);
    return text_take(&text);
}

strings strings_split(const char *text, const char *separators)
{
    strings parts = {0};

    while (*text) {
        const char *start = text, *end = text + strcspn(text, separators);

        text = *end ? end + 1 : end;
        while (start < end && isspace((unsigned char)*start))
            start++;
        while (start < end && isspace((unsigned char)end[-1]))
            end--;
        if (start < end)
            VEC_PUSH(&parts, xstrndup(start, (size_t)(end - start)));
    }
    return parts;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(strings *list)
{
    VEC_SORT(list, compare_strings);
}

void strings_clear(strings *list)
{
    VEC_CLEAR(list, free_indirect);
}

bool streq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *after_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && streq(text + length - tail, suffix);
}

void replace_string(char **field, const char *value)
{
    char *copy = xstrdup(value);

    free(*field);
    *field = copy;
}

bool parse_unsigned(const char *text, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;

    if (!text || !*text)
        return false;
    for (; *text; text++) {
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value) || value > max)
            return false;
    }
    *out = value;
    return true;
}

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t decode_utf8(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;

    *code = length > 1 ? *text & (0xffU >> length) : *text;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    return *code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0 : length;
}

/* Besides ASCII's: those that start an escape code in one character, end a line, or reorder text. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

char *one_line(const char *text)
{
    char *line = xcalloc(2 * strlen(text) + 1, 1), *end = line;

    while (*text) {
        uint32_t code;
        size_t length = decode_utf8((const unsigned char *)text, &code);

        if (*text == '\n') {
            length = strspn(text, " \n");
            end = stpcpy(end, text[length] ? "; " : "");
        } else {
            end = length && !is_control(code) ? mempcpy(end, text, length) : stpcpy(end, "?");
        }
        text += MAX(length, 1);
    }
    return line;
}

/* Levenshtein distance, blind to letter case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t width = strlen(b);
    CLEANUP_FREE size_t *row = xcalloc(width + 1, sizeof(*row));

    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *closest_word(const char *typed, const char *const *words)
{
    const char *best = NULL;
    size_t best_distance = SIZE_MAX;

    for (; *words; words++) {
        size_t distance = edit_distance(typed, *words);

        if (distance < best_distance && distance <= MAX(1, strlen(*words) / 3)) {
            best = *words;
            best_distance = distance;
        }
    }
    return best;
}

static bool is_continuation_byte(char byte)
{
    return (byte & 0xc0) == 0x80;
}

char *shortened(char *text)
{
    static const char gap[] = "[...]";
    size_t length = strlen(text), head = SHORTENED_HEAD_BYTES, tail = length - SHORTENED_TAIL_BYTES;

    if (length <= MESSAGE_BYTES_MAX)
        return text;
    while (head && is_continuation_byte(text[head]))
        head--;
    while (is_continuation_byte(text[tail]))
        tail++;
    memmove(stpcpy(text + head, gap), text + tail, length - tail + 1);
    return text;
}
