#include "support/quoted.h"

#include "support/test.h"

json_t *quoted(const char *format, ...)
{
    CLEANUP(text_clear) struct text text = {0};
    ERROR(err);
    json_t *json;
    va_list args;

    va_start(args, format);
    text_vadd(&text, format, args);
    va_end(args);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_ok(json_parse(text.data, text.length, &json, &err), &err);
    return json;
}

void assert_json(const json_t *actual, const char *expected)
{
    json_auto_t *parsed = quoted("%s", expected);
    CLEANUP_FREE char *have = json_print(actual), *want = json_print(parsed);

    assert_string_equal(have, want);
}
