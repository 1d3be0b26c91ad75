#include "core/request/card_selector.h"
#include "support/test.h"

#define ATTRIBUTES "device.attributes[\"gpu.nvidia.com\"]"
#define UUID_A "GPU-aaaaaaaa-0000-0000-0000-000000000000"
#define UUID_B "GPU-bbbbbbbb-0000-0000-0000-000000000000"
#define BELOW(version) ATTRIBUTES ".driverVersion.isLessThan(semver(\"" version "\"))"

TEST(a_version_is_compared_in_as_many_parts_as_are_given)
{
    static const char *const cases[][2] = {
        {">460", "(!" BELOW("461.0.0") ")"},
        {">= 460", "(!" BELOW("460.0.0") ")"},
        {"<460.91", "(" BELOW("460.91.0") ")"},
        {"<=460.91", "(" BELOW("460.92.0") ")"},
        {"580.65.06", "(!" BELOW("580.65.6") " && " BELOW("580.65.7") ")"},
        {"!=550", "(" BELOW("550.0.0") " || !" BELOW("551.0.0") ")"},
        {">535, <570", "(!" BELOW("536.0.0") ") && (" BELOW("570.0.0") ")"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(text_clear) struct text cel = {0};
        ERROR(err);

        assert_ok(card_selector_add_driver_version(&cel, cases[i][0], &err), &err);
        assert_string_equal(cel.data, cases[i][1]);
    }
}

TEST(a_version_is_judged_as_its_cel_would_judge_it)
{
    static const char *const passing[] = {">460", ">=580", "<=580.65", "580.65.06", ">580.64, <581", "!=570"};
    static const char *const failing[] = {">580", "<580.65", "580.66", "!=580", ">460, <580"};

    for (size_t i = 0; i < COUNT_OF(passing); i++)
        assert_true(card_selector_allows_driver(passing[i], "580.65.6"));
    for (size_t i = 0; i < COUNT_OF(failing); i++)
        assert_false(card_selector_allows_driver(failing[i], "580.65.6"));
}

TEST(uuids_give_the_same_cel_in_any_order_and_case)
{
    CLEANUP(text_clear) struct text one = {0}, other = {0};
    ERROR(err);

    assert_ok(
        card_selector_add_uuids(
            &one, "GPU-BBBBBBBB-0000-0000-0000-000000000000, GPU-aaaaaaaa-0000-0000-0000-000000000000", &err),
        &err);
    assert_ok(card_selector_add_uuids(
                  &other, "GPU-aaaaaaaa-0000-0000-0000-000000000000,GPU-bbbbbbbb-0000-0000-0000-000000000000",
                  &err),
              &err);
    assert_string_equal(one.data, other.data);
}

TEST(an_excluded_uuid_is_refused_even_if_it_is_also_named)
{
    static const char *const allowing[] = {UUID_A, "!" UUID_B, UUID_A ", ! " UUID_B};
    static const char *const refusing[] = {UUID_B, "!" UUID_A, UUID_A ",!" UUID_A, UUID_B ",!" UUID_B};

    for (size_t i = 0; i < COUNT_OF(allowing); i++)
        assert_true(card_selector_allows_uuid(allowing[i], UUID_A));
    for (size_t i = 0; i < COUNT_OF(refusing); i++)
        assert_false(card_selector_allows_uuid(refusing[i], UUID_A));
}

/* The names of stored templates are hashes of this text. */
TEST(choices_that_exclude_nothing_keep_their_cel)
{
    CLEANUP(text_clear) struct text cel = {0};
    ERROR(err);

    assert_ok(card_selector_add_product(&cel, "*T4*", &err), &err);
    assert_ok(card_selector_add_uuids(&cel, UUID_A, &err), &err);
    assert_string_equal(cel.data, ATTRIBUTES ".productName.matches(\"(?i)^.*T4.*$\") && (has(" ATTRIBUTES
                                             ".parentUUID) ? " ATTRIBUTES ".parentUUID : " ATTRIBUTES
                                             ".uuid) in [\"" UUID_A "\"]");
}

/* Reads a CEL string literal from just after its opening quote, and gives what follows it. */
static const char *after_literal(const char *at)
{
    for (; *at != '"'; at++) {
        assert_true((unsigned char)*at >= ' ');
        if (*at == '\\')
            assert_non_null(memchr("\\\"x", *++at, 3));
    }
    return at + 1;
}

TEST(no_text_leaves_its_string_literal)
{
    static const char alphabet[] = "\"\"\\\\'()|&*?,[]a1 \n\r\x01%";
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        CLEANUP(text_clear) struct text text = {0}, cel = {0};
        ERROR(err);

        for (unsigned length = 1 + random_below(&seed, 12); length; length--)
            text_add(&text, "%c", alphabet[random_below(&seed, sizeof(alphabet) - 1)]);
        assert_true(card_selector_add_uuids(&cel, text.data, &err) < 0);
        if (card_selector_add_product(&cel, text.data, &err) < 0)
            assert_null(cel.data);
        else
            assert_string_equal(after_literal(after_prefix(cel.data, ATTRIBUTES ".productName.matches(\"")),
                                ")");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_is_compared_in_as_many_parts_as_are_given),
        cmocka_unit_test(a_version_is_judged_as_its_cel_would_judge_it),
        cmocka_unit_test(uuids_give_the_same_cel_in_any_order_and_case),
        cmocka_unit_test(an_excluded_uuid_is_refused_even_if_it_is_also_named),
        cmocka_unit_test(choices_that_exclude_nothing_keep_their_cel),
        cmocka_unit_test(no_text_leaves_its_string_literal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
