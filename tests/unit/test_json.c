#include "base/fields.h"
#include "support/quoted.h"
#include "support/test.h"

struct part {
    char *name;
    int offset;
};

struct whole {
    bool on;
    enum {
        SMALL,
        LARGE
    } size;
    unsigned count;
    uint64_t bytes;
    struct part first;
    VEC(struct part) others;
    strings words;
};

static const char *const sizes[] = {"small", "large", NULL};

static const struct field part_fields[] = {
    FIELD(struct part, name, "name"),
    FIELD(struct part, offset, "offset"),
    {0},
};

static const struct field whole_fields[] = {
    FIELD(struct whole, on, "on"),
    FIELD_ENUM(struct whole, size, "size", sizes),
    FIELD(struct whole, count, "count"),
    FIELD(struct whole, bytes, "bytes"),
    FIELD_STRUCT(struct whole, first, "first", part_fields),
    FIELD_LIST(struct whole, others, "others", part_fields),
    FIELD_LIST(struct whole, words, "words", string_fields),
    {0},
};

static void whole_clear(struct whole *whole)
{
    fields_clear(whole_fields, whole);
}

/* Takes over both. */
static void check_json(json_t *got, json_t *expected)
{
    CLEANUP_FREE char *got_text = json_print(got), *expected_text = json_print(expected);

    assert_string_equal(got_text, expected_text);
    json_decref(got);
    json_decref(expected);
}

TEST(a_struct_is_read_and_written_by_its_table)
{
    json_t *json = quoted("{'on': true, 'size': 'large', 'count': 4294967295, 'bytes': 85899345920,"
                          " 'first': {'name': 'a', 'offset': -1}, 'others': [{'offset': 1}, {'offset': 2},"
                          " {'offset': 3}], 'words': ['x', 'y']}");
    CLEANUP(whole_clear) struct whole whole = {0};

    fields_from_json(whole_fields, json, &whole);
    assert_true(whole.size == LARGE && whole.bytes == 80ULL << 30 && whole.others.items[2].offset == 3);
    check_json(fields_to_json(whole_fields, &whole), json);
}

TEST(what_is_missing_or_of_another_type_stays_zero)
{
    json_auto_t *json = quoted("{'on': 1, 'size': 'huge', 'count': '3', 'first': [], 'others': {'a': 1}}");
    CLEANUP(whole_clear) struct whole whole = {0};

    fields_from_json(whole_fields, json, &whole);
    check_json(fields_to_json(whole_fields, &whole),
               quoted("{'on': false, 'size': 'small', 'count': 0, 'bytes': 0, 'first': {'offset': 0},"
                      " 'others': [], 'words': []}"));
}

TEST(a_newer_release_s_keys_are_kept_at_any_depth_and_known_ones_are_not_brought_back)
{
    json_auto_t *earlier =
        quoted("{'count': 1, 'new': 2, 'first': {'name': 'a', 'new': 3}, 'others': [{'new': 4}]}");
    json_t *now = quoted("{'count': 9, 'first': {}, 'others': [{'offset': 5}]}");

    fields_keep_unknown(whole_fields, earlier, now);
    check_json(now,
               quoted("{'count': 9, 'new': 2, 'first': {'new': 3}, 'others': [{'offset': 5, 'new': 4}]}"));
}

/* Stored files hold it. The value is FNV-1a of {"a":[1,"x"],"b":null}. */
TEST(the_digest_never_changes)
{
    json_auto_t *json = quoted("{'b': null, 'a': [1, 'x']}");

    check_json(json_digest(json), json_string("5bdfc2b3c9437f06"));
}

static int parse_repeated(const char *before, const char *piece, size_t count, const char *after,
                          struct error *err)
{
    CLEANUP_FREE char *text = xcalloc(strlen(before) + strlen(piece) * count + strlen(after) + 1, 1);
    char *end = stpcpy(text, before);
    json_auto_t *json = NULL;

    while (count--)
        end = stpcpy(end, piece);
    return json_parse(text, (size_t)(stpcpy(end, after) - text), &json, err);
}

TEST(values_and_nesting_are_limited_and_the_content_of_strings_is_not_counted)
{
    ERROR(err);

    assert_ok(parse_repeated("[", "0,", JSON_VALUES_MAX - 1, "0]", &err), &err);
    assert_ok(parse_repeated("[\"", "\\\",{[", JSON_VALUES_MAX, "\"]", &err), &err);
    assert_int_equal(parse_repeated("[", "0,", JSON_VALUES_MAX, "0]", &err), -1);
    assert_contains(err.message, "more than 200000 values");
    assert_int_equal(parse_repeated("", "[", 2049, "", &err), -1);
    assert_contains(err.message, "maximum parsing depth");
}

TEST(a_fingerprint_ignores_the_order_of_keys_and_nothing_else)
{
    static const char *const different[] = {"[1, 2]",           "[2, 1]",     "[[1], 2]",  "['1', 2]",
                                            "[1.0, 2]",         "[{}]",       "[[]]",      "{'a': 1, 'b': 2}",
                                            "{'a': 2, 'b': 1}", "{'ab': ''}", "{'a': 'b'}"};
    json_auto_t *seen = json_array(), *reordered = quoted("{'b': 1, 'a': 2}");

    for (size_t i = 0; i < COUNT_OF(different); i++) {
        json_auto_t *value = quoted("%s", different[i]), *print = json_fingerprint(value);

        JSON_FOREACH(earlier, seen)
            assert_false(json_equal(earlier, print));
        json_array_append(seen, print);
    }

    json_auto_t *print = json_fingerprint(reordered);

    assert_true(json_equal(print, json_array_get(seen, 8)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_is_read_and_written_by_its_table),
        cmocka_unit_test(what_is_missing_or_of_another_type_stays_zero),
        cmocka_unit_test(a_newer_release_s_keys_are_kept_at_any_depth_and_known_ones_are_not_brought_back),
        cmocka_unit_test(the_digest_never_changes),
        cmocka_unit_test(values_and_nesting_are_limited_and_the_content_of_strings_is_not_counted),
        cmocka_unit_test(a_fingerprint_ignores_the_order_of_keys_and_nothing_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
