#include "base/json_patch.h"
#include "core/admission/admission.h"
#include "core/admission/review.h"
#include "support/pods.h"
#include "support/quoted.h"
#include "support/test.h"

static const struct admission_options options = {.leave = &(const strings){0}, .claims.workarounds = true};

/* Takes over `pod`. Every test thus also shows that a second admission changes nothing. */
static struct admission admit(json_t *pod)
{
    struct admission first = {0};
    CLEANUP(admission_clear) struct admission second = {0};
    ERROR(err);

    assert_ok(admission_decide(pod, &options, &first, &err), &err);
    assert_ok(admission_decide(first.pod, &options, &second, &err), &err);
    assert_true(json_equal(first.pod, second.pod));
    assert_true(json_equal(first.templates, second.templates));
    json_decref(pod);
    return first;
}

TEST(an_init_container_borrows_a_claim_that_covers_it)
{
    static const char *const cases[][3] = {
        {CONTAINER("a", MEMORY("10Gi")), CONTAINER("i", MEMORY("10Gi")), "a:0 i:0"},
        {CONTAINER("a", GPUS("2")), CONTAINER("i", MEMORY("10Gi")), "a:0 i:0"},
        {CONTAINER("a", MEMORY("10Gi")), CONTAINER("i", GPUS("1")), "a:0 i:1"},
        {CONTAINER("a", GPUS("1")), CONTAINER("i", GPUS("2")), "a:0 i:1"},
        {CONTAINER("a", GPUS("1")), CONTAINER("i", "'nvidia.com/t4': '1'"), "a:0 i:1"},
        {CONTAINER("a", GPUS("1")) "," CONTAINER("b", GPUS("1")), "", "a:0 b:1"},
        {CONTAINER("a", ""),
         CONTAINER("i", MEMORY("1Gi")) "," CONTAINER("j", MEMORY("2Gi")) "," CONTAINER("k", MEMORY("2Gi")),
         "j:0 i:0 k:0"},
        {CONTAINER("a", ""),
         "{'name': 's', 'restartPolicy': 'Always', 'resources': {'limits': {" GPUS("1") "}}}," CONTAINER(
             "i", GPUS("1")),
         "s:0 i:1"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(admission_clear) struct admission result = admit(pod_of("", cases[i][0], cases[i][1]));
        CLEANUP(text_clear) struct text claims = {0};

        VEC_FOREACH(entry, &result.pod_request.containers)
            text_join(&claims, " ", "%s:%s", entry->container, after_prefix(entry->claim, "gpucarve-"));
        assert_string_equal(claims.data, cases[i][2]);
    }
}

TEST(the_claims_that_are_hardest_to_place_come_first)
{
    static const char *const hardest_first[] = {
        GPUS("2"),
        GPUS("1"),
        "'nvidia.com/gpu.shared': '1'",
        MEMORY("80Gi"),
        GPUS("1") ", " MEMORY("5Gi") ", 'nvidia.com/mig-3g.40gb': '1'",
        MEMORY("40Gi"),
        "'nvidia.com/gpucores': '30'",
        "'nvidia.com/mig-1g.10gb': '7'",
        GPUS("2") ", " MEMORY("10Gi"),
        MEMORY("10Gi"),
        "'nvidia.com/gpumem-percentage': '10'",
    };
    CLEANUP(text_clear) struct text containers = {0};

    for (size_t i = COUNT_OF(hardest_first); i-- > 0;)
        text_join(&containers, ",", CONTAINER("%zu", "%s"), i, hardest_first[i]);

    CLEANUP(admission_clear) struct admission result = admit(pod_of("", containers.data, ""));
    CLEANUP(text_clear) struct text order = {0};

    JSON_FOREACH(reference, json_at(result.pod, "spec.resourceClaims"))
        text_join(&order, " ", "%s",
                  pod_request_owner(&result.pod_request, json_string_at(reference, "name"))->container);
    assert_string_equal(order.data, "0 1 2 3 4 5 6 7 8 9 10");
}

TEST(a_pod_that_asks_for_nothing_is_left_as_it_is)
{
    static const char *const cases[][2] = {
        {"", CONTAINER("a", "'cpu': '1', 'nvidia.com/hostdev': '1'")},
        {"'gpucarve.io/fraction': '0.5'", CONTAINER("a", GPUS("0"))},
        {"'gpucarve.io/product': 'A100'", CONTAINER("a", "")},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *pod = pod_of(cases[i][0], cases[i][1], "");
        CLEANUP(admission_clear) struct admission result = admit(json_incref(pod));

        assert_true(json_equal(result.pod, pod));
        assert_int_equal(json_object_size(result.templates), 0);
    }
}

TEST(a_fraction_stays_with_its_container_when_another_is_put_first)
{
    CLEANUP(admission_clear)
    struct admission first = admit(pod_of("'gpucarve.io/fraction': '1/2'", "{'name': 'a'}", ""));

    json_array_insert_new(json_at(first.pod, "spec.containers"), 0, quoted("{'name': 'proxy'}"));
    CLEANUP(admission_clear) struct admission second = admit(json_incref(first.pod));
    assert_true(json_equal(second.pod, first.pod));
}

TEST(a_member_with_a_size_brings_its_own_limit_and_loses_it_with_the_group)
{
    CLEANUP(admission_clear)
    struct admission member =
        admit(pod_of("'gpucarve.io/group': 'team'",
                     "{'name': 'a', 'env': [{'name': 'X'}, {'name': 'GPUCARVE_MEMORY_MIB', 'value': '9'}],"
                     " 'resources': {'claims': [{'name': 'nic'}],"
                     "  'limits': {" MEMORY("4Gi") ", 'nvidia.com/gpucores': '20'}}}",
                     CONTAINER("i", GPUS("1"))));

    assert_json(first_container(member.pod),
                "{'name': 'a', 'env': [{'name': 'CUDA_MPS_PINNED_DEVICE_MEM_LIMIT', 'value': '0=4096M'},"
                " {'name': 'GPUCARVE_MEMORY_MIB', 'value': '4096'},"
                " {'name': 'CUDA_MPS_ACTIVE_THREAD_PERCENTAGE', 'value': '20'}, {'name': 'X'}],"
                " 'resources': {'limits': {},"
                "  'claims': [{'name': 'nic'}, {'name': 'gpucarve-group', 'request': 'gpu'}]}}");
    assert_json(json_at(member.pod, "spec.initContainers"),
                "[{'name': 'i', 'resources': {'limits': {}, 'claims': [{'name': 'gpucarve-group'}]}}]");
    assert_json(json_at(member.pod, "spec.resourceClaims"),
                "[{'name': 'gpucarve-group', 'resourceClaimName': 'gpucarve-group-team'}]");

    json_object_del(json_at(member.pod, "metadata.annotations"), "gpucarve.io/group");
    CLEANUP(admission_clear) struct admission copy = admit(json_incref(member.pod));
    assert_json(json_at(first_container(copy.pod), "env"), "[{'name': 'X'}]");
    assert_json(json_at(copy.pod, "metadata.labels"), "{'gpucarve.io/managed': 'true'}");
}

TEST(every_need_can_be_made_again_from_the_record)
{
    static const char *const annotations[] = {
        "'gpucarve.io/product': 'A100'",
        "'gpucarve.io/group': 'team', 'gpucarve.io/group-memory': '30Gi'",
    };

    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        CLEANUP(admission_clear)
        struct admission result = admit(pod_of(annotations[i], CONTAINER("a", MEMORY("2Gi")),
                                               CONTAINER("i", MEMORY("4Gi")) "," CONTAINER("j", GPUS("1"))));
        const json_t *pod_request = json_object_get(json_at(result.pod, "metadata.annotations"), KEY_REQUEST);
        json_auto_t *recovered = json_object();

        JSON_FOREACH(reference, json_at(result.pod, "spec.resourceClaims")) {
            json_t *need;
            ERROR(err);

            assert_ok(claim_template_recover(json_string_value(pod_request), reference, options.claims, &need,
                                             &err),
                      &err);
            json_object_set_new(recovered, claim_template_named_by(reference), need);
        }
        assert_true(json_equal(recovered, result.templates));
    }
}

TEST(misplaced_keys_and_damaged_records_are_refused)
{
    static const char *const cases[][3] = {
        {MEMORY("4Gi"), "", "move it to the container's resources.limits"},
        {"", CONTAINER("a", "'gpucarve.io/fraction': '500m'"), "move it to the pod's metadata.annotations"},
        {"", "{'name': 'a', 'resources': {'requests': {" GPUS("1") "}}}", "as a request alone"},
        {"", "{'name': 'a', 'resources': {'requests': {" MEMORY("1Gi") "}, 'limits': {" MEMORY("2Gi") "}}}",
         "differ"},
        {"'gpucarve.io/group': 'g'", CONTAINER("a", GPUS("1")) "," CONTAINER("b", "'nvidia.com/t4': '1'"),
         "one piece"},
        {"'gpucarve.io/request': '4Gi'", "", "gpucarve's own"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *pod = pod_of(cases[i][0], cases[i][1], "");
        CLEANUP(admission_clear) struct admission result = {0};
        ERROR(err);

        assert_true(admission_decide(pod, &options, &result, &err) < 0);
        assert_contains(err.message, cases[i][2]);
    }
}

/* Replaces about one value in fifteen by one of another type. */
static void damage(json_t *json, uint64_t *seed)
{
    json_auto_t *others = quoted("[null, 7, '', 'x', [], [null], {}]");
    const char *key;
    json_t *value;

    JSON_FOREACH(element, json)
        damage(element, seed);
    json_object_foreach(json, key, value) {
        if (random_below(seed, 15))
            damage(value, seed);
        else
            json_object_set_new(json, key, json_deep_copy(json_array_get(others, random_below(seed, 7))));
    }
}

TEST(a_pod_of_any_shape_gets_an_answer)
{
    json_auto_t *original =
        pod_of("'gpucarve.io/group': 'g'", CONTAINER("a", MEMORY("2Gi")), CONTAINER("i", GPUS("1")));
    CLEANUP(admission_clear) struct admission rewritten = admit(json_incref(original));
    unsigned admitted = 0;
    uint64_t seed = 1;

    json_object_set_new(json_at(original, "spec"), "nodeName", json_string("node"));
    for (int round = 0; round < 2000; round++) {
        json_auto_t *pod = json_deep_copy(round % 2 ? original : rewritten.pod);
        CLEANUP(admission_clear) struct admission result = {0};
        ERROR(err);

        damage(pod, &seed);
        if (admission_decide(pod, &options, &result, &err) < 0) {
            assert_non_null(err.message);
            continue;
        }
        json_auto_t *answer =
            review_allow(&(struct review){.uid = "u", .object = pod}, result.pod, &result.warnings);
        admitted += json_true_at(answer, "response.allowed");
    }
    assert_in_range(admitted, 1000, 1999);
}

TEST(a_patch_names_only_what_changes)
{
    json_auto_t *from = quoted("{'a/b~': 1, 'list': [{'x': 1}, 2], 'grows': [], 'same': {'k': 1}}");
    json_auto_t *to = quoted("{'list': [{'x': 2}, 2], 'grows': [1], 'same': {'k': 1}, 'new': null}");
    json_auto_t *patch = json_patch_between(from, to);

    assert_json(patch,
                "[{'op': 'remove', 'path': '/a~1b~0'}, {'op': 'replace', 'path': '/list/0/x', 'value': 2},"
                " {'op': 'replace', 'path': '/grows', 'value': [1]},"
                " {'op': 'add', 'path': '/new', 'value': null}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_init_container_borrows_a_claim_that_covers_it),
        cmocka_unit_test(the_claims_that_are_hardest_to_place_come_first),
        cmocka_unit_test(a_pod_that_asks_for_nothing_is_left_as_it_is),
        cmocka_unit_test(a_fraction_stays_with_its_container_when_another_is_put_first),
        cmocka_unit_test(a_member_with_a_size_brings_its_own_limit_and_loses_it_with_the_group),
        cmocka_unit_test(every_need_can_be_made_again_from_the_record),
        cmocka_unit_test(misplaced_keys_and_damaged_records_are_refused),
        cmocka_unit_test(a_pod_of_any_shape_gets_an_answer),
        cmocka_unit_test(a_patch_names_only_what_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
