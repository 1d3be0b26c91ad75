/* What the end-to-end tests of the fabric cannot reach: wrong lists, other releases, and rare states. */
#include "core/fabric/resource_slices.h"
#include "core/fabric/state_machine.h"
#include "support/test.h"

#define UUID "GPU-fab00000-0000-0000-0000-000000000001"
#define CARD(rest) "{\"cards\": [{\"uuid\": \"" UUID "\", " rest "}]}"
#define H100_ON(node)                                                                                        \
    CARD("\"model\": \"h100-80gb\", \"nodes\": [\"a\", \"b\", \"c\"], \"attachedTo\": " node)

static const struct fabric_times times = {.deadline_ms = 60000, .grace_ms = 120000, .retry_ms = 300000};

static struct fabric_list list_of(const char *text)
{
    struct fabric_list list;
    ERROR(err);

    assert_ok(fabric_list_read(text, NULL, true, &list, &err), &err);
    return list;
}

/* Takes over `order` and `report`. */
static void set_node(json_t *nodes, const char *name, const char *version, json_t *order, json_t *report)
{
    json_object_set_new(nodes, name,
                        json_build("{s:{s:s,s:s},s:s,s:{s:o},s:{s:o}}", "metadata", "name", name,
                                   "resourceVersion", version, "hostname", name, "orders", UUID, order,
                                   "reports", UUID, report));
}

static struct fabric_step decide(const struct fabric_list *list, struct fabric_card_state *known,
                                 json_t *nodes, int64_t now_ms)
{
    return fabric_decide(list->cards.items, known,
                         &(struct fabric_round){nodes, &(fabric_claims){0}, &times, now_ms});
}

static enum fabric_call call_at(const struct fabric_list *list, struct fabric_card_state *known,
                                json_t *nodes, int64_t now_ms)
{
    CLEANUP(fabric_step_clear) struct fabric_step step = decide(list, known, nodes, now_ms);

    return step.call;
}

TEST(a_list_with_a_flaw_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"{}", "it needs \"cards\""},
        {"{\"cards\": [{\"uuid\": \"GPU-FAB00000-0000-0000-0000-000000000001\"}]}", "lower-case"},
        {CARD("\"model\": \"z900\""), "\"z900\" is not a known model"},
        {CARD("\"model\": \"t4:2\""), "\"model\" must be"},
        {CARD("\"model\": {\"product\": \"Z900\", \"profiles\": [{}]}"), "each profile needs a name"},
        {CARD("\"model\": \"t4\", \"nodes\": [7], \"attachedTo\": null"), "\"nodes\" must be"},
        {CARD("\"model\": \"t4\", \"nodes\": [], \"attached\": \"a\""), "\"attachedTo\" must be"},
        {CARD("\"model\": \"t4\", \"nodes\": [], \"attachedTo\": null}, {\"uuid\": \"" UUID
              "\", \"model\": \"l4\", \"nodes\": [], \"attachedTo\": null"),
         "leave one out"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fabric_list list;
        ERROR(err);

        assert_true(fabric_list_read(cases[i][0], NULL, true, &list, &err) < 0);
        assert_contains(err.message, cases[i][1]);
    }
}

TEST(the_name_of_a_card_never_changes_and_gives_its_pool)
{
    CLEANUP_FREE char *fabrics = pool_of_offer("a", "gpu-178206468-mig-1g20gb-15-6");
    CLEANUP_FREE char *own = pool_of_offer("a", "gpu-17-mig-1g20gb-15-6");

    assert_int_equal(fabric_number(UUID), 178206468);
    assert_string_equal(fabrics, "fabric.gpucarve.io/gpu-178206468");
    assert_string_equal(own, "a");
}

TEST(a_pool_is_complete_in_every_layout_and_each_offer_waits_for_its_card)
{
    for (enum pool_layout layout = POOL_PLAIN; layout <= POOL_SPLIT; layout++) {
        CLEANUP(fabric_list_clear) struct fabric_list list = {0};
        size_t offers = 0, with_counters = 0;
        ERROR(err);

        assert_ok(fabric_list_read(H100_ON("null"), NULL, layout != POOL_PLAIN, &list, &err), &err);

        const struct fabric_card *card = list.cards.items;
        json_auto_t *pool = fabric_pool(&(struct fabric_listing){.list = &list,
                                                                 .card = card,
                                                                 .config = &card->config,
                                                                 .hostnames = &card->nodes,
                                                                 .layout = layout});

        JSON_FOREACH(object, pool) {
            size_t devices = json_array_size(json_at(object, "spec.devices"));

            assert_int_equal(json_integer_at(object, "spec.pool.resourceSliceCount"), json_array_size(pool));
            assert_null(json_at(object, "spec.nodeName"));
            assert_true(devices >= 16 || layout == POOL_SPLIT);
            with_counters += json_at(object, "spec.sharedCounters") != NULL;
            JSON_FOREACH(device, json_at(object, "spec.devices"))
                if (!streq(json_string_at(device, "attributes.type.string"), "filler")) {
                    assert_true(json_true_at(device, "bindsToNode"));
                    offers++;
                }
        }
        assert_int_equal(json_array_size(pool), layout == POOL_SPLIT ? 2 : 1);
        assert_int_equal(with_counters, layout != POOL_PLAIN);
        assert_int_equal(offers, layout == POOL_PLAIN ? 1 : 26);
    }
}

TEST(a_card_is_taken_from_a_deleted_node_after_the_grace_and_never_from_a_stranger)
{
    CLEANUP(fabric_list_clear) struct fabric_list deleted = list_of(H100_ON("\"a\""));
    CLEANUP(fabric_list_clear) struct fabric_list strangers = list_of(H100_ON("\"elsewhere\""));
    CLEANUP(fabric_card_state_clear) struct fabric_card_state known = {0};
    json_auto_t *nodes = json_object();

    assert_int_equal(call_at(&deleted, &known, nodes, 1), CALL_NONE);
    assert_int_equal(call_at(&deleted, &known, nodes, times.grace_ms), CALL_NONE);
    assert_int_equal(call_at(&deleted, &known, nodes, times.grace_ms + 1), CALL_DETACH);
    assert_int_equal(call_at(&strangers, &known, nodes, 10 * times.grace_ms), CALL_NONE);
}

static void set_released(json_t *nodes, const char *version, const char *turn, const char *answered)
{
    set_node(nodes, "a", version, json_build("{s:s,s:s}", "want", "release", "turn", turn),
             json_build("{s:s,s:s}", "state", "released", "turn", answered));
}

TEST(a_detach_needs_a_recent_answer_to_this_leaders_own_order)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = list_of(H100_ON("\"a\""));
    CLEANUP(fabric_card_state_clear) struct fabric_card_state known = {0};
    json_auto_t *nodes = json_object();

    set_released(nodes, "2", "1", "1");

    CLEANUP(fabric_step_clear) struct fabric_step anew = decide(&list, &known, nodes, 1000);

    assert_int_equal(anew.call, CALL_NONE);
    assert_string_equal(anew.order.turn, "2");
    set_released(nodes, "3", "2", "1");
    assert_int_equal(call_at(&list, &known, nodes, 2000), CALL_NONE);
    set_released(nodes, "4", "2", "2");
    assert_int_equal(call_at(&list, &known, nodes, 3000), CALL_DETACH);
    assert_int_equal(call_at(&list, &known, nodes, 20000), CALL_NONE);
}

TEST(a_detach_that_succeeds_and_changes_nothing_frees_the_node_after_the_deadline)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = list_of(H100_ON("\"a\""));
    CLEANUP(fabric_card_state_clear)
    struct fabric_card_state known = {.release_turn = xstrdup("1"), .release_ordered_at = 1};
    json_auto_t *nodes = json_object();
    int64_t overdue_ms = 1000 + times.deadline_ms;

    set_released(nodes, "2", "1", "1");
    assert_int_equal(call_at(&list, &known, nodes, 1000), CALL_DETACH);

    CLEANUP(fabric_step_clear) struct fabric_step patient = decide(&list, &known, nodes, overdue_ms - 1);
    CLEANUP(fabric_step_clear) struct fabric_step overdue = decide(&list, &known, nodes, overdue_ms);

    assert_int_equal(patient.order.want, ORDER_RELEASE);
    assert_int_equal(overdue.order.want, ORDER_SERVE);
    assert_int_equal(known.next_call_at, overdue_ms + times.retry_ms);
    assert_int_equal(known.detaching_since, 0);
}

TEST(an_attached_card_that_the_policy_excludes_is_left_where_it_is)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = list_of(H100_ON("\"a\""));
    CLEANUP(fabric_card_state_clear) struct fabric_card_state known = {0};
    json_auto_t *nodes = json_object();

    list.cards.items[0].config.excluded = true;
    assert_int_equal(call_at(&list, &known, nodes, 1), CALL_NONE);
    assert_int_equal(call_at(&list, &known, nodes, 10 * times.grace_ms), CALL_NONE);
    set_node(nodes, "a", "1", json_object(), json_object());

    CLEANUP(fabric_step_clear) struct fabric_step step = decide(&list, &known, nodes, 11 * times.grace_ms);

    assert_null(step.holder);
}

TEST(a_node_that_cannot_reach_a_card_does_not_get_it_by_an_order_of_its_own)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = list_of(H100_ON("null"));
    CLEANUP(fabric_card_state_clear) struct fabric_card_state known = {.needs_list = true};
    json_auto_t *nodes = json_object();

    set_node(nodes, "far", "1", json_build("{s:s,s:s}", "want", "serve", "turn", "1"), json_object());

    CLEANUP(fabric_step_clear) struct fabric_step step = decide(&list, &known, nodes, 1);

    assert_null(step.holder);
}

static size_t audience_at(const struct fabric_list *list, struct fabric_card_state *known, json_t *nodes,
                          int64_t now_ms)
{
    CLEANUP(fabric_step_clear) struct fabric_step step = decide(list, known, nodes, now_ms);

    assert_int_equal(step.closed != NULL, !step.hostnames.count);
    return step.hostnames.count;
}

TEST(a_failure_keeps_a_card_from_one_node_and_a_second_from_all_for_a_while)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = list_of(H100_ON("null"));
    CLEANUP(fabric_card_state_clear) struct fabric_card_state known = {0};
    json_auto_t *nodes = json_object();

    VEC_FOREACH(name, &list.cards.items[0].nodes)
        set_node(nodes, *name, "1", json_object(), json_object());
    fabric_avoid_node(&known, "a", "no port", 100);
    assert_int_equal(audience_at(&list, &known, nodes, 1), 2);
    fabric_avoid_node(&known, "b", "no port", 200);
    assert_int_equal(audience_at(&list, &known, nodes, 2), 0);
    assert_int_equal(audience_at(&list, &known, nodes, 200), 3);

    json_object_set_new(json_object_get(nodes, "c"), "drain", json_string("all"));
    assert_int_equal(audience_at(&list, &known, nodes, 200), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_with_a_flaw_is_refused_with_its_cause),
        cmocka_unit_test(the_name_of_a_card_never_changes_and_gives_its_pool),
        cmocka_unit_test(a_pool_is_complete_in_every_layout_and_each_offer_waits_for_its_card),
        cmocka_unit_test(a_card_is_taken_from_a_deleted_node_after_the_grace_and_never_from_a_stranger),
        cmocka_unit_test(a_detach_needs_a_recent_answer_to_this_leaders_own_order),
        cmocka_unit_test(a_detach_that_succeeds_and_changes_nothing_frees_the_node_after_the_deadline),
        cmocka_unit_test(an_attached_card_that_the_policy_excludes_is_left_where_it_is),
        cmocka_unit_test(a_node_that_cannot_reach_a_card_does_not_get_it_by_an_order_of_its_own),
        cmocka_unit_test(a_failure_keeps_a_card_from_one_node_and_a_second_from_all_for_a_while),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
