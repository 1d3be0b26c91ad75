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
    assert_int_equal(publish_at(&fixture, 30002), 0);
    assert_int_equal(publish_at(&fixture, 45000), 5);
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
        cmocka_unit_test(room_falls_within_a_minute_while_pods_keep_coming_and_going),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
