#include "node/dra/pacer.h"
#include "support/offering.h"
#include "support/test.h"

#define START_MS 1000000

struct fixture {
    struct offering node;
    struct catalog catalog;
    struct pacer pacer;
};

static void fixture_clear(struct fixture *fixture)
{
    pacer_clear(&fixture->pacer);
    VEC_FREE(&fixture->catalog.listings);
    offering_clear(&fixture->node);
}

/* Returns how many offers count as held in the room that is published at that time. */
static size_t publish_at(struct fixture *fixture, int64_t ms)
{
    pacer_plan(&fixture->pacer, &fixture->catalog, START_MS + ms);
    pacer_note_write(&fixture->pacer);
    return json_object_size(fixture->catalog.room_holds);
}

static void fixture_open(struct fixture *fixture)
{
    fixture->node = offering_of("h100-80gb", "", true);
    VEC_PUSH(&fixture->catalog.listings,
             {.card = fixture->node.inventory.cards.items, .offers = fixture->node.cards.items});
    publish_at(fixture, 0);
}

static void set_held(struct fixture *fixture, int start, bool held)
{
    CLEANUP_FREE char *name = xasprintf("gpu-0-mig-1g10gb-19-%d", start);

    offering_find(&fixture->node, name)->held = held;
}

TEST(room_falls_once_after_a_burst_and_rises_at_once)
{
    CLEANUP(fixture_clear) struct fixture fixture = {0};

    fixture_open(&fixture);
    for (int start = 0; start < 7; start++) {
        set_held(&fixture, start, true);
        assert_int_equal(publish_at(&fixture, (int64_t)start * 2000), 0);
    }
    assert_int_equal(publish_at(&fixture, 30000), 7);

    set_held(&fixture, 0, false);
    assert_int_equal(publish_at(&fixture, 30001), 6);
    set_held(&fixture, 1, false);
    assert_int_equal(publish_at(&fixture, 30002), 5);
}

static void fixture_fill(struct fixture *fixture)
{
    fixture_open(fixture);
    for (int start = 0; start < 7; start++)
        set_held(fixture, start, true);
    publish_at(fixture, 1);
    assert_int_equal(publish_at(fixture, 30000), 7);
}

TEST(room_stays_within_one_pod_of_the_truth_while_pods_replace_one_another)
{
    static const int64_t periods_ms[] = {300, 1500, 6000};

    for (size_t i = 0; i < COUNT_OF(periods_ms); i++) {
        CLEANUP(fixture_clear) struct fixture fixture = {0};

        fixture_fill(&fixture);
        for (int round = 0; round < 30; round++) {
            int64_t ms = 31000 + round * periods_ms[i];

            set_held(&fixture, round % 7, false);
            assert_int_equal(publish_at(&fixture, ms), 6);
            set_held(&fixture, round % 7, true);
            assert_true(publish_at(&fixture, ms + periods_ms[i] / 3) >= 6);
        }
    }
}

TEST(a_node_that_is_emptying_has_full_room_until_a_pause_or_an_arrival)
{
    for (int arrival = 0; arrival < 2; arrival++) {
        CLEANUP(fixture_clear) struct fixture fixture = {0};

        fixture_fill(&fixture);
        for (int start = 0; start < 4; start++) {
            set_held(&fixture, start, false);
            assert_int_equal(publish_at(&fixture, 31000 + start), start < 2 ? 6 - start : 0);
        }
        assert_int_equal(pacer_plan(&fixture.pacer, &fixture.catalog, START_MS + 31003).again_in_ms, 2000);
        set_held(&fixture, 0, arrival);
        assert_int_equal(publish_at(&fixture, arrival ? 31004 : 33003), 3 + arrival);
    }
}

TEST(room_falls_within_a_minute_while_pods_keep_coming_and_going)
{
    CLEANUP(fixture_clear) struct fixture fixture = {0};
    size_t counted = 0;

    fixture_open(&fixture);
    set_held(&fixture, 0, true);
    for (int64_t second = 0; second <= 60; second++) {
        assert_int_equal(counted, 0);
        set_held(&fixture, 1, second % 2);
        counted = publish_at(&fixture, second * 1000);
    }
    assert_int_equal(counted, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(room_falls_once_after_a_burst_and_rises_at_once),
        cmocka_unit_test(room_stays_within_one_pod_of_the_truth_while_pods_replace_one_another),
        cmocka_unit_test(a_node_that_is_emptying_has_full_room_until_a_pause_or_an_arrival),
        cmocka_unit_test(room_falls_within_a_minute_while_pods_keep_coming_and_going),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
