#include "base/base64.h"
#include "base/quantity.h"
#include "base/text.h"
#include "support/test.h"

/* Takes over `got`. */
static void check_text(char *got, const char *expected)
{
    assert_string_equal(got, expected);
    free(got);
}

TEST(quantities_mean_what_they_do_to_kubernetes)
{
    static const struct {
        const char *text;
        uint64_t value;
        bool whole;
    } cases[] = {
        {"0", 0, true},
        {"+7", 7, true},
        {"4k", 4000, true},
        {"40G", 40000000000, true},
        {"40Gi", 42949672960, true},
        {"1.5Gi", 1610612736, true},
        {".5Ki", 512, true},
        {"5.", 5, true},
        {"1e3", 1000, true},
        {"1E+3", 1000, true},
        {"1E", 1000000000000000000, true},
        {"2000m", 2, true},
        {"500m", 1, false},
        {"12e-1", 2, false},
        {"1e-99", 1, false},
        {"0e99", 0, true},
        {"9223372036854775807", INT64_MAX, true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct quantity got;
        ERROR(err);

        assert_ok(quantity_parse(cases[i].text, &got, &err), &err);
        assert_int_equal(got.value, cases[i].value);
        assert_int_equal(got.whole, cases[i].whole);
    }
}

TEST(a_bad_quantity_is_quoted_with_its_fault)
{
    static const char *const cases[][2] = {
        {"", "is not a quantity"},
        {"Gi", "is not a quantity"},
        {"40GB", "is not a quantity"},
        {"40gi", "is not a quantity"},
        {"4 Gi", "is not a quantity"},
        {"1.2.3", "is not a quantity"},
        {"1e", "is not a quantity"},
        {"0x10", "is not a quantity"},
        {"-1", "is negative"},
        {"8Ei", "is too large"},
        {"1e99", "is too large"},
        {"9223372036854775808", "is too large"},
        {"9223372036854775807.1", "is too large"},
        {"99999999999999999999Ei", "is too large"},
        {"100000000000000000000", "has too many digits"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *expected = xasprintf("\"%s\" %s", cases[i][0], cases[i][1]);
        ERROR(err);

        assert_int_equal(quantity_parse(cases[i][0], &(struct quantity){0}, &err), -1);
        assert_contains(err.message, expected);
    }
}

TEST(a_printed_size_reads_back_the_same)
{
    uint64_t seed = 1;

    check_text(quantity_from_mib(40960), "40Gi");
    check_text(quantity_from_mib(9984), "9984Mi");
    for (int i = 0; i < 1000; i++) {
        uint64_t mib = (uint64_t)random_below(&seed, 4096) << random_below(&seed, 12);
        CLEANUP_FREE char *text = quantity_from_mib(mib);
        struct quantity got;
        ERROR(err);

        assert_ok(quantity_parse(text, &got, &err), &err);
        assert_int_equal(got.value, mib * MIB);
    }
}

TEST(numbers_are_digits_only_and_never_wrap)
{
    static const char *const bad[] = {NULL, "", " 1", "1 ", "+1", "-0", "1.0", "18446744073709551616"};
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_unsigned(bad[i], UINT64_MAX, &number));
    assert_false(parse_unsigned("101", 100, &number));
    assert_true(parse_unsigned("0100", 100, &number) && number == 100);
    assert_true(parse_unsigned("18446744073709551615", UINT64_MAX, &number) && number == UINT64_MAX);
}

TEST(outside_text_can_add_no_line_and_no_escape_code)
{
    static const char *const cases[][2] = {
        {"cause\n  mend\n", "cause; mend"},
        {"a\r\tb\x7f", "a??b?"},
        {"\x1b[2J", "?[2J"},
        {"\xc2\x9bJ \x9bJ", "?J ?J"},                    /* the escape of one character, and of one byte */
        {"a\xc2\x85z\xe2\x80\xa8z", "a?z?z"},            /* Unicode's line breaks */
        {"\xc0\x8a \xed\xa0\x80 \xe2\x82", "?? ??? ??"}, /* overlong, a surrogate, cut short */
        {"naïve 卡 🙂", "naïve 卡 🙂"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_text(one_line(cases[i][0]), cases[i][1]);
}

TEST(lists_split_sort_and_join)
{
    CLEANUP(strings_clear) strings list = strings_split(" b ,, a c;b, ", ",;");

    check_text(strings_join(&list, "|"), "b|a c|b");
    assert_false(strings_add_once(&list, "a c"));
    assert_true(strings_add_once(&list, "a"));
    strings_sort(&list);
    check_text(strings_join(&list, "|"), "a|a c|b|b");
    strings_remove(&list, list.items[3]);
    check_text(strings_join(&list, "|"), "a|a c");
    check_text(strings_join(&(strings){0}, "|"), "");
}

TEST(a_slip_finds_its_word_and_a_stranger_finds_none)
{
    static const char *const words[] = {"mig", "mps", "timeSlicing", NULL};

    assert_string_equal(closest_word("time-slicing", words), "timeSlicing");
    assert_string_equal(closest_word("MPS", words), "mps");
    assert_null(closest_word("sharing", words));
}

TEST(base64_follows_rfc_4648)
{
    check_text(base64_encode("fooba"), "Zm9vYmE=");
    check_text(base64_decode("Zm9v\nYmE=\n"), "fooba");
    assert_null(base64_decode("Zm9v*mE="));
    assert_null(base64_decode(""));
}

TEST(a_message_that_quotes_a_long_text_keeps_its_start_and_its_conclusion)
{
    CLEANUP(text_clear) struct text quote = {0};
    ERROR(err);

    for (int i = 0; i < 50000; i++)
        text_add(&quote, "\xe2\x82\xac");
    error_format(&err, 0, "the \"%s\" is unknown", quote.data);

    CLEANUP_FREE char *line = one_line(err.message);

    assert_in_range(strlen(line), 600, 800);
    assert_string_equal(line, err.message);
    assert_true(after_prefix(line, "the \"\xe2\x82\xac"));
    assert_contains(line, "\xe2\x82\xac[...]\xe2\x82\xac");
    assert_contains(line, "\" is unknown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_mean_what_they_do_to_kubernetes),
        cmocka_unit_test(a_bad_quantity_is_quoted_with_its_fault),
        cmocka_unit_test(a_printed_size_reads_back_the_same),
        cmocka_unit_test(numbers_are_digits_only_and_never_wrap),
        cmocka_unit_test(outside_text_can_add_no_line_and_no_escape_code),
        cmocka_unit_test(lists_split_sort_and_join),
        cmocka_unit_test(a_slip_finds_its_word_and_a_stranger_finds_none),
        cmocka_unit_test(base64_follows_rfc_4648),
        cmocka_unit_test(a_message_that_quotes_a_long_text_keeps_its_start_and_its_conclusion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
