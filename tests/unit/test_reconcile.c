#include "core/admission/admission.h"
#include "core/cluster/label_selector.h"
#include "core/reconcile/claim_cleanup.h"
#include "core/reconcile/claim_templates.h"
#include "core/reconcile/groups.h"
#include "support/quoted.h"
#include "support/test.h"

#include "core/api/pod.h"
#define KEEP_MS 20000
#define CLAIM_KEY "n/gpucarve-group-team"

/* The caches, and the memory of the two loops. */
struct world {
    struct cached_objects objects;
    struct timeline creating, cleaning;
    int64_t now_ms;
};

static struct world world_new(void)
{
    return (struct world){
        .objects.of = {
            [KIND_POD] = json_object(), [KIND_CLAIM] = json_object(), [KIND_TEMPLATE] = json_object()}};
}

static void world_clear(struct world *world)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        json_decref(world->objects.of[kind]);
    timeline_clear(&world->creating);
    timeline_clear(&world->cleaning);
}

/* Stores a pod as the webhook admits it. `annotation` is "fraction", or "group-memory" for a gated member. */
static json_t *add_pod(struct world *world, const char *name, const char *annotation, const char *value)
{
    bool is_member = streq(annotation, "group-memory");
    json_auto_t *pod = quoted("{'metadata': {'name': '%s', 'uid': '%s', 'namespace': 'n', 'annotations': "
                              "{%s 'gpucarve.io/%s': '%s'}}, 'spec': {'containers': [{'name': 'c'}]}}",
                              name, name, is_member ? "'gpucarve.io/group': 'team'," : "", annotation, value);
    CLEANUP(admission_clear) struct admission admitted = {0};
    CLEANUP_FREE char *key = xasprintf("n/%s", name);
    ERROR(err);

    assert_ok(admission_decide(pod, &(struct admission_options){.leave = &(strings){0}}, &admitted, &err),
              &err);
    pod_set_gate(admitted.pod, GROUP_GATE, is_member);
    return json_ensure(world->objects.of[KIND_POD], key, cached_pod(admitted.pod));
}

static void store(struct world *world, const struct api_write *write)
{
    CLEANUP_FREE char *key = xasprintf("n/%s", json_string_at(write->object, "metadata.name"));
    json_t *cache = world->objects.of[write->kind];
    const json_t *mark = json_object_get(json_at(write->body, "metadata.annotations"), KEY_UNUSED);

    if (write->verb == WRITE_CREATE)
        json_object_set_new(cache, key,
                            (write->kind == KIND_CLAIM ? cached_claim : cached_template)(write->object));
    else if (write->verb == WRITE_DELETE)
        json_object_del(cache, key);
    else if (mark)
        json_object_set_new(write->object, "marked", json_boolean(json_is_string(mark)));
    else if (json_at(write->body, "spec.schedulingGates"))
        json_object_del(json_at(write->object, "unbound"), "gates");
    else
        json_object_set_new(json_at(write->object, "unbound"), "woken", json_true());
}

/* Runs both loops after `ms`, stores their writes, and returns how many there were. */
static size_t step(struct world *world, int64_t ms, int64_t delay_ms)
{
    CLEANUP(actions_clear) struct actions actions = {0};
    json_auto_t *live = json_array();
    const char *key;
    json_t *pod;

    world->now_ms += ms;
    timeline_begin_run(&world->creating, world->now_ms);
    timeline_begin_run(&world->cleaning, world->now_ms);
    claim_templates_decide(&world->objects, (struct claim_options){0}, delay_ms, &world->creating, &actions);

    json_auto_t *unused = claim_cleanup_decide(&world->objects, KEEP_MS, 16, &world->cleaning, &actions);

    json_object_foreach(world->objects.of[KIND_POD], key, pod)
        json_array_append(live, pod);
    claim_cleanup_confirm(unused, live, &actions);
    VEC_FOREACH(write, &actions.writes)
        store(world, write);
    return actions.writes.count;
}

TEST(a_standby_creates_a_template_only_after_its_delay)
{
    CLEANUP(world_clear) struct world world = world_new();

    add_pod(&world, "a", "fraction", "1/2");
    add_pod(&world, "b", "fraction", "1/2");
    assert_int_equal(step(&world, 1, 1000), 0);
    assert_int_equal(world.creating.next_run_ms, 1000);
    assert_int_equal(step(&world, 1000, 1000), 1);
}

TEST(only_a_pod_whose_template_was_late_is_woken_and_only_once)
{
    CLEANUP(world_clear) struct world world = world_new();
    const json_t *first = add_pod(&world, "first", "fraction", "1/2");

    assert_int_equal(step(&world, 1, 0), 1);
    add_pod(&world, "second", "fraction", "1/2");
    assert_int_equal(step(&world, 10, 0), 0);
    assert_int_equal(step(&world, 500, 0), 1);
    assert_true(json_true_at(first, "unbound.woken"));
    assert_int_equal(step(&world, 500, 0), 0);
}

TEST(a_template_goes_once_it_has_been_unused_for_the_whole_time)
{
    CLEANUP(world_clear) struct world world = world_new();

    for (int i = 0; i < 2; i++) {
        add_pod(&world, "a", "fraction", "1/2");
        step(&world, 1, 0);
        json_object_clear(world.objects.of[KIND_POD]);
        assert_int_equal(step(&world, 1, 0) + step(&world, KEEP_MS - 1, 0), 0);
    }
    step(&world, 1, 0);
    assert_int_equal(json_object_size(world.objects.of[KIND_TEMPLATE]), 0);
}

TEST(members_that_come_and_go_at_random_never_pass_the_gate_to_a_claim_of_other_terms)
{
    for (uint64_t run = 0; run < 30; run++) {
        CLEANUP(world_clear) struct world world = world_new();
        json_t *pods = world.objects.of[KIND_POD], *pod;
        uint64_t seed = run;
        const char *key;

        for (unsigned i = 0; i < 70; i++) {
            CLEANUP_FREE char *name = xasprintf("n/%u", random_below(&seed, 3));
            bool settling = i >= 60;

            if (!settling && json_object_del(pods, name) < 0)
                add_pod(&world, name + 2, "group-memory", random_below(&seed, 2) ? "10Gi" : "20Gi");
            step(&world, settling ? 1000 : random_below(&seed, 2000), 0);

            const char *terms =
                json_string_at(json_object_get(world.objects.of[KIND_CLAIM], CLAIM_KEY), "groupTerms");
            size_t passed = 0;

            json_object_foreach(pods, key, pod)
                if (!json_at(pod, "unbound.gates")) {
                    assert_string_equal(json_string_at(pod, "terms"), terms ? terms : "no claim");
                    passed++;
                }
            assert_true(i < 69 || passed || !json_object_size(pods));
        }
    }
}

static json_t *parsed(const char *text)
{
    json_auto_t *json = quoted("%s", text);
    CLEANUP_FREE char *printed = json_print(json);
    json_t *selector;
    ERROR(err);

    return label_selector_parse(printed, &selector, &err) < 0 ? json_string(err.message) : selector;
}

TEST(a_selector_is_read_as_the_api_server_stores_it_or_refused)
{
    static const char *const refused[][2] = {
        {"{'team': 'a'}", "only the map matchLabels"},
        {"[]", "only the map matchLabels"},
        {"{'matchLabels': {'a': []}}", "must be text"},
        {"{'matchExpressions': [{'key': 'a', 'operator': 'Is'}]}", "as its operator"},
        {"{'matchExpressions': [{'key': 'a', 'operator': 'In'}]}", "In takes a list of values"},
    };
    json_auto_t *selector =
        parsed("{'matchLabels': {'on': true}, 'matchExpressions': [{'key': 'a', 'operator': 'DoesNotExist', "
               "'values': []}, {'key': 'b', 'operator': 'NotIn', 'values': [1]}]}");
    json_auto_t *labels =
        quoted("[{'on': 'true', 'b': '2'}, {'on': 'true', 'b': '1'}, {'on': 'true', 'a': ''}, {}]");

    assert_json(selector, "{'matchLabels': {'on': 'true'}, 'matchExpressions': [{'key': 'a', 'operator': "
                          "'DoesNotExist'}, {'key': 'b', 'operator': 'NotIn', 'values': ['1']}]}");
    JSON_FOREACH(each, labels)
        assert_int_equal(label_selector_matches(selector, each), each_index == 0);
    assert_null(parsed("{'matchLabels': {}}"));
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        json_auto_t *error = parsed(refused[i][0]);

        assert_contains(json_string_value(error), refused[i][1]);
    }
}

#define ABSENT(key) "{'key': '" key "', 'operator': 'DoesNotExist'}"

TEST(a_changed_selector_loses_its_own_old_terms_and_keeps_those_of_others)
{
    json_auto_t *applied = quoted("{'matchExpressions': [" ABSENT("old") "]}");
    json_auto_t *live = quoted("{'matchExpressions': [" ABSENT("old") "," ABSENT("theirs") "]}");
    json_auto_t *wanted = quoted("{'matchExpressions': [" ABSENT("new") "]}");
    json_auto_t *merged = label_selector_merge(wanted, applied, live);
    json_auto_t *again = label_selector_merge(wanted, wanted, merged);

    assert_json(merged, "{'matchExpressions': [" ABSENT("theirs") "," ABSENT("new") "]}");
    assert_true(json_equal(again, merged));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_standby_creates_a_template_only_after_its_delay),
        cmocka_unit_test(only_a_pod_whose_template_was_late_is_woken_and_only_once),
        cmocka_unit_test(a_template_goes_once_it_has_been_unused_for_the_whole_time),
        cmocka_unit_test(members_that_come_and_go_at_random_never_pass_the_gate_to_a_claim_of_other_terms),
        cmocka_unit_test(a_selector_is_read_as_the_api_server_stores_it_or_refused),
        cmocka_unit_test(a_changed_selector_loses_its_own_old_terms_and_keeps_those_of_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
