/* How top adds up the pages of the node daemons. */
#include "support/quoted.h"
#include "support/test.h"
#include "view/top.h"

#define POD(namespace, name, rest) "{'namespace': '" namespace "', 'name': '" name "', " rest "}"
#define HOLDS(granted, own, cards) "'grantedMiB': " #granted ", 'ownMiB': " #own ", 'cards': " #cards ", "
#define USES(used, percent) "'usedMiB': " #used ", 'percent': " #percent

static json_t *top_of(const char *devices, enum top_level level)
{
    json_auto_t *answers = quoted("{'node': {'cards': [], 'devices': [%s]}}", devices);

    return top_to_json(answers, level, NULL);
}

static void assert_row(const json_t *top, enum top_level level, size_t row, const char *expected)
{
    const json_t *found = json_array_get(json_at(top, top_level_words[level]), row);
    json_auto_t *figures = json_build("[O, O, O, O]", json_at(found, "grantedMiB"), json_at(found, "usedMiB"),
                                      json_at(found, "utilizationPercent"), json_at(found, "idle"));

    assert_json(figures, expected);
}

TEST(a_piece_that_pods_hold_together_counts_in_full_for_each_and_once_for_their_namespace)
{
    const char *group =
        "{'cards': 1, 'percent': 60, 'pods': [" POD("n", "a", HOLDS(1000, 500, 0.5) USES(100, null)) "," POD(
            "n", "b", HOLDS(1000, 500, 0.5) USES(0, null)) "]}";
    json_auto_t *pods = top_of(group, TOP_PODS), *namespaces = top_of(group, TOP_NAMESPACES);

    assert_row(pods, TOP_PODS, 0, "[1000, 100, null, null]");
    assert_row(pods, TOP_PODS, 1, "[1000, 0, 0, true]");
    assert_row(namespaces, TOP_NAMESPACES, 0, "[1000, 100, 60, false]");
}

TEST(work_is_weighted_by_the_size_of_each_device_and_a_little_never_shows_as_none)
{
    json_auto_t *top = top_of(
        "{'cards': 1, 'percent': 0, 'pods': [" POD(
            "n", "a",
            HOLDS(800, 800, 1)
                USES(1, 0)) "]},"
                            "{'cards': 0.25, 'percent': 100, 'pods': [" POD(
                                "n", "a",
                                HOLDS(200, 200, 0.25) USES(
                                    2, 100)) "]},"
                                             "{'cards': 1, 'percent': 0, 'pods': [" POD(
                                                 "n", "b",
                                                 HOLDS(800, 800, 1) USES(
                                                     1, 0)) "]},"
                                                            "{'cards': 0.25, 'percent': 1, 'pods': [" POD(
                                                                "n", "b",
                                                                HOLDS(200, 200, 0.25) USES(2, 1)) "]}",
        TOP_PODS);

    assert_row(top, TOP_PODS, 0, "[1000, 3, 20, false]");
    assert_row(top, TOP_PODS, 1, "[1000, 3, 1, false]");
}

TEST(one_unknown_term_makes_a_sum_unknown_and_its_pod_not_idle)
{
    json_auto_t *top = top_of(
        "{'cards': 1, 'percent': 0, 'pods': [" POD(
            "n", "a", HOLDS(800, 800, 1) USES(5, 0)) "]},"
                                                     "{'cards': 1, 'percent': null, 'pods': [" POD(
                                                         "n", "a", HOLDS(800, 800, 1) USES(null, null)) "]}",
        TOP_PODS);

    assert_row(top, TOP_PODS, 0, "[1600, null, null, null]");
}

TEST(a_made_up_page_draws_as_plain_text)
{
    const char *devices = "7, {'pods': [null, {}]}, {'cards': -1, 'percent': 'x', 'pods': [" POD(
        "\\u001b[2J", "\\u009b", HOLDS(1e300, -1e300, 1e300) USES(9223372036854775807, [])) "]}";

    for (enum top_level level = 0; level < TOP_LEVEL_COUNT; level++) {
        json_auto_t *top = top_of(devices, level);
        CLEANUP_FREE char *page = top_draw(top, level, false, 80);

        assert_int_equal(json_array_size(json_at(top, top_level_words[level])), 1);
        for (const char *at = page; *at; at++)
            assert_true(*at == '\n' || (*at >= ' ' && *at <= '~'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_piece_that_pods_hold_together_counts_in_full_for_each_and_once_for_their_namespace),
        cmocka_unit_test(work_is_weighted_by_the_size_of_each_device_and_a_little_never_shows_as_none),
        cmocka_unit_test(one_unknown_term_makes_a_sum_unknown_and_its_pod_not_idle),
        cmocka_unit_test(a_made_up_page_draws_as_plain_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
