#include "base/json_salvage.h"
#include "base/text.h"
#include "support/quoted.h"
#include "support/test.h"

static json_t *salvaged(const char *text, json_t *damaged)
{
    json_t *value;
    ERROR(err);

    assert_ok(json_salvage(JSON_VALUES_MAX, text, strlen(text), &value, damaged, &err), &err);
    return value;
}

TEST(only_the_value_that_cannot_be_read_is_lost)
{
    static const char *const cases[][2] = {
        {"\"a\\u0000b\"", "'a?b'"},
        {"\"\\\\u0000\"", "'\\\\u0000'"},
        {"\"\\\\\\u0000,]}\"", "'\\\\?,]}'"},
        {"\"\\ud800\"", "'?'"},
        {"\"\xff\"", "'?'"},
        {"1e999", "null"},
        {"-99999999999999999999", "null"},
        {"{\"\\u0000\": 1, \"b\": [2, \"\\u0000\"]}", "{'?': 1, 'b': [2, '?']}"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *text =
            xasprintf("{\"before\": \"\\u00e9\", \"odd\": %s , \"after\": [true]}\n", cases[i][0]);
        CLEANUP_FREE char *expected =
            xasprintf("{'before': '\xc3\xa9', 'odd': %s, 'after': [true]}", cases[i][1]);
        json_auto_t *value = salvaged(text, NULL);

        assert_json(value, expected);
    }
}

TEST(a_list_names_its_damaged_objects_and_keeps_the_others)
{
    CLEANUP(text_clear) struct text list = {0};
    json_auto_t *damaged = json_array();

    text_add(
        &list,
        "{\"items\": [{\"metadata\": {\"name\": \"good\"}}, {\"metadata\": {\"name\": \"deep\"}, \"spec\": ");
    for (int i = 0; i < 2 * 9000; i++)
        text_add(&list, "%c", i < 9000 ? '[' : ']');
    text_add(&list, "}], \"metadata\": {\"continue\": \"next\"}}");

    json_auto_t *value = salvaged(list.data, damaged);

    assert_int_equal(json_array_size(json_at(value, "items")), 2);
    assert_string_equal(json_string_at(value, "metadata.continue"), "next");
    assert_int_equal(json_array_size(damaged), 1);
    assert_string_equal(json_string_at(json_array_get(damaged, 0), "metadata.name"), "deep");
}

/* A list that was cut short must never pass for a shorter one. */
TEST(no_part_of_a_text_passes_for_the_whole)
{
    static const char whole[] =
        "{\"items\": [{\"a\": \"\\u0000}\"}, {\"b\": {}}, {\"c\": [1e999]}], \"kind\": \"List\"}";

    for (size_t length = 0; length < strlen(whole); length++) {
        json_auto_t *value = NULL;
        ERROR(err);

        if (json_salvage(JSON_VALUES_MAX, whole, length, &value, NULL, &err) == 0)
            fail_msg("%.*s was read", (int)length, whole);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_value_that_cannot_be_read_is_lost),
        cmocka_unit_test(a_list_names_its_damaged_objects_and_keeps_the_others),
        cmocka_unit_test(no_part_of_a_text_passes_for_the_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
