/* Admission beside other plugins and webhooks: LimitRanges, later passes, copies and repeated applies. */
#include "core/admission/admission.h"
#include "core/admission/limit_range.h"
#include "core/admission/pod_edit.h"
#include "support/pods.h"
#include "support/quoted.h"
#include "support/test.h"

#define SIZED "'nvidia.com/gpu-10gb': '1'"
#define SLICE "'nvidia.com/mig-1g.10gb': '1'"
#define MIB_COUNT "'nvidia.com/gpumem': '20000'"
#define FRACTION "'gpucarve.io/fraction': '1/4'"
#define GROUP "'gpucarve.io/group': 'g'"

static const struct admission_options plain = {.leave = &(const strings){0}};

static json_t *ranges_of(const char *items)
{
    json_auto_t *range =
        quoted("{'metadata': {'name': 'team', 'namespace': 'n'}, 'spec': {'limits': [%s]}}", items);

    return json_build("[o*]", trim_limit_range(range));
}

/* What the LimitRanger plugin does, before the webhook and again before its second call. */
static void fill_in_defaults(json_t *pod, json_t *defaults)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers)
        json_object_update_missing(
            json_ensure(json_ensure(container, "resources", json_object()), "limits", json_object()),
            defaults);
}

/* Takes over `pod`. */
static int admit_twice(json_t *pod, json_t *defaults, const struct admission_options *options,
                       struct admission *out, struct error *err)
{
    json_auto_t *submitted = as_submitted(pod);
    CLEANUP(admission_clear) struct admission first = {0};

    fill_in_defaults(submitted, defaults);
    if (admission_decide(submitted, options, &first, err) < 0)
        return -1;
    fill_in_defaults(first.pod, defaults);
    return admission_decide(first.pod, options, out, err);
}

static json_t *recorded_limits(const struct admission *admission)
{
    json_t *limits = json_object();

    VEC_FOREACH(entry, &admission->pod_request.containers)
        json_object_set(limits, entry->container, entry->limits);
    return limits;
}

static void assert_no_gpu_in_limits(const json_t *pod)
{
    json_auto_t *containers = pod_containers(pod);
    const char *name;
    json_t *amount;

    JSON_FOREACH(container, containers)
        json_object_foreach(json_at(container, "resources.limits"), name, amount)
            assert_string_equal(json_string_value(amount), "0");
}

/* Once with the LimitRange known to the webhook, and once as another webhook's defaults, which it cannot
 * know. */
TEST(a_default_fills_in_only_what_the_author_left_out)
{
    static const struct {
        const char *defaults, *annotations, *containers, *expected;
    } cases[] = {
        {GPUS("0"), "", CONTAINER("a", GPUS("2")) "," CONTAINER("b", ""), "{'a': {" GPUS("2") "}}"},
        {GPUS("0"), "", CONTAINER("a", MEMORY("4Gi")), "{'a': {" MEMORY("4Gi") "}}"},
        {GPUS("0"), "", CONTAINER("a", "'nvidia.com/mig-1g.10gb': '1'"),
         "{'a': {'nvidia.com/mig-1g.10gb': '1'}}"},
        {GPUS("0"), "'gpucarve.io/fraction': '1/2'", CONTAINER("a", ""), "{'a': {}}"},
        {GPUS("0"), "", CONTAINER("a", GPUS("0") "," MEMORY("4Gi")), "{}"},
        {GPUS("1"), "", CONTAINER("a", GPUS("4")), "{'a': {" GPUS("4") "}}"},
        {GPUS("1"), "", CONTAINER("a", "") "," CONTAINER("b", GPUS("0")), "{'a': {" GPUS("1") "}}"},
        {GPUS("1"), "", CONTAINER("a", MEMORY("4Gi")), "{'a': {" MEMORY("4Gi") "}}"},
        {GPUS("4"), "", CONTAINER("a", GPUS("2") "," MEMORY("4Gi")),
         "{'a': {" GPUS("2") "," MEMORY("4Gi") "}}"},
        {GPUS("4"), "", CONTAINER("a", SIZED), "{'a': {" SIZED "}}"},
        {GPUS("4"), "", CONTAINER("a", SLICE), "{'a': {" SLICE "}}"},
        {GPUS("4"), FRACTION, CONTAINER("a", "") "," CONTAINER("b", ""), "{'a': {}}"},
        {GPUS("4"), GROUP, CONTAINER("a", ""), "{'a': {}}"},
        {GPUS("4"), GROUP, CONTAINER("a", MEMORY("4Gi")), "{'a': {" MEMORY("4Gi") "}}"},
        {SIZED, "", CONTAINER("a", GPUS("2")), "{'a': {" GPUS("2") "}}"},
        {MEMORY("1Gi"), "", CONTAINER("a", ""), "{'a': {" MEMORY("1Gi") "}}"},
        {MEMORY("1Gi"), "", CONTAINER("a", GPUS("2")), "{'a': {" GPUS("2") "," MEMORY("1Gi") "}}"},
        {MEMORY("1Gi"), "", CONTAINER("a", MIB_COUNT), "{'a': {" MIB_COUNT "}}"},
        {MEMORY("1Gi"), "", CONTAINER("a", SLICE), "{'a': {" SLICE "}}"},
        {MEMORY("1Gi"), FRACTION, CONTAINER("a", ""), "{'a': {}}"},
        {GPUS("0") "," MEMORY("1Gi"), GROUP, CONTAINER("a", ""), "{'a': {}}"},
        {MEMORY("1Gi"), "", CONTAINER("a", MEMORY("4Gi")), "{'a': {" MEMORY("4Gi") "}}"},
        {GPUS("0") "," MEMORY("1Gi"), "", CONTAINER("a", ""), "{}"},
    };

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        json_auto_t *defaults = quoted("{%s}", cases[i / 2].defaults);
        CLEANUP_FREE char *item = xasprintf("{'type': 'Container', 'default': {%s}}", cases[i / 2].defaults);
        json_auto_t *ranges = i % 2 ? ranges_of(item) : NULL;
        struct admission_options options = {.leave = plain.leave, .limit_ranges = ranges};
        CLEANUP(admission_clear) struct admission result = {0};
        ERROR(err);

        assert_ok(admit_twice(pod_of(cases[i / 2].annotations, cases[i / 2].containers, ""), defaults,
                              &options, &result, &err),
                  &err);

        json_auto_t *limits = recorded_limits(&result);

        assert_json(limits, cases[i / 2].expected);
        assert_no_gpu_in_limits(result.pod);
    }
}

TEST(a_maximum_holds_for_what_was_asked)
{
    static const char sidecar[] =
        "{'name': 's', 'restartPolicy': 'Always', 'resources': {'limits': {" GPUS("1") "}}}";
    static const struct {
        const char *type, *max, *containers, *init_containers, *refusal;
    } cases[] = {
        {"Container", GPUS("2"), CONTAINER("a", GPUS("2")) "," CONTAINER("b", GPUS("2")), "", NULL},
        {"Container", GPUS("2"), CONTAINER("a", GPUS("3")), "",
         "LimitRange \"team\": maximum nvidia.com/gpu usage per Container is 2, but limit is 3"},
        {"Container", GPUS("0"), CONTAINER("a", MEMORY("1Gi")), "", "per Container is 0, but limit is 1"},
        {"Container", MEMORY("8Gi"), CONTAINER("a", MEMORY("8Gi")), "", NULL},
        {"Container", MEMORY("8Gi"), CONTAINER("a", MEMORY("9Gi")), "", "nvidia.com/gpu_memory usage"},
        {"Pod", GPUS("3"), CONTAINER("a", GPUS("2")) "," CONTAINER("b", GPUS("2")), "",
         "per Pod is 3, but limit is 4"},
        {"Pod", GPUS("2"), CONTAINER("a", GPUS("2")), CONTAINER("i", GPUS("2")), NULL},
        {"Pod", GPUS("2"), CONTAINER("a", GPUS("2")), sidecar, "per Pod is 2, but limit is 3"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *item = xasprintf("{'type': '%s', 'max': {%s}}", cases[i].type, cases[i].max);
        json_auto_t *ranges = ranges_of(item), *defaults = json_object();
        struct admission_options options = {.leave = plain.leave, .limit_ranges = ranges};
        CLEANUP(admission_clear) struct admission result = {0};
        ERROR(err);
        int outcome = admit_twice(pod_of("", cases[i].containers, cases[i].init_containers), defaults,
                                  &options, &result, &err);

        if (cases[i].refusal)
            assert_contains(err.message, cases[i].refusal);
        else
            assert_ok(outcome, &err);
    }
}

TEST(a_minimum_leaves_whole_cards_to_kubernetes_or_is_refused_by_name)
{
    json_auto_t *ranges = ranges_of("{'type': 'Container', 'min': {" GPUS("1") "}}");
    json_auto_t *pod = pod_of("", CONTAINER("a", GPUS("2")), "");
    struct admission_options options = {.leave = plain.leave, .limit_ranges = ranges};
    CLEANUP(admission_clear) struct admission refused = {0}, left = {0};
    ERROR(err);

    assert_true(admission_decide(pod, &options, &refused, &err) < 0);
    assert_contains(err.message, "LimitRange \"team\" sets a minimum");
    options.kubernetes_maps_gpus = true;
    assert_ok(admission_decide(pod, &options, &left, &err), &err);
    assert_true(json_equal(left.pod, pod));
}

TEST(a_limit_range_without_gpus_is_not_kept)
{
    json_auto_t *ranges = ranges_of("{'type': 'Container', 'max': {'cpu': '2', 'example.com/gpu': '1'}}");

    assert_int_equal(json_array_size(ranges), 0);
}

/* Takes over `pod`. */
static struct admission admit(json_t *pod, const struct admission_options *options)
{
    json_auto_t *submitted = pod;
    struct admission result = {0};
    ERROR(err);

    assert_ok(admission_decide(submitted, options, &result, &err), &err);
    return result;
}

TEST(a_limit_counts_if_the_author_of_a_copy_wrote_it_and_not_if_a_webhook_did)
{
    CLEANUP(admission_clear)
    struct admission first = admit(as_submitted(pod_of("", CONTAINER("a", GPUS("8")), "")), &plain);

    container_set_limit(first_container(first.pod), "nvidia.com/gpu_memory", json_string("1Gi"));

    CLEANUP(admission_clear) struct admission second = admit(json_deep_copy(first.pod), &plain);
    CLEANUP(admission_clear) struct admission copy = admit(as_submitted(json_deep_copy(first.pod)), &plain);
    json_auto_t *of_second = recorded_limits(&second), *of_copy = recorded_limits(&copy);

    assert_json(of_second, "{'a': {" GPUS("8") "}}");
    assert_contains(second.warnings.items[0], "\"nvidia.com/gpu_memory: 1Gi\" was added later");
    assert_json(of_copy, "{'a': {" MEMORY("1Gi") "}}");
}

TEST(a_claim_that_another_webhook_drops_comes_back)
{
    CLEANUP(admission_clear)
    struct admission first = admit(as_submitted(pod_of("", CONTAINER("a", GPUS("1")), "")), &plain);
    json_t *stripped = json_deep_copy(first.pod);

    json_object_del(json_at(first_container(stripped), "resources"), "claims");
    json_object_del(json_at(stripped, "spec"), "resourceClaims");

    CLEANUP(admission_clear) struct admission second = admit(stripped, &plain);

    assert_true(json_equal(second.pod, first.pod));
}

TEST(a_fraction_is_not_given_to_a_sidecar_that_was_put_first)
{
    json_t *pod = as_submitted(pod_of("'gpucarve.io/fraction': '1/2'", "{'name': 'a'}", ""));

    json_array_insert_new(json_at(pod, "spec.containers"), 0, quoted("{'name': 'proxy'}"));

    CLEANUP(admission_clear) struct admission result = admit(pod, &plain);
    json_auto_t *limits = recorded_limits(&result);

    assert_json(limits, "{'a': {}}");
}

TEST(a_gpu_pod_tolerates_each_taint_once_and_can_be_applied_again)
{
    CLEANUP(strings_clear) strings keys = strings_split("nvidia.com/gpu,sku", ",");
    struct admission_options options = {.leave = plain.leave, .tolerate = &keys};
    json_auto_t *manifest = pod_of("", CONTAINER("a", MEMORY("1Gi")), "");

    json_object_update_new(
        json_at(manifest, "spec"),
        quoted("{'nodeName': 'n', 'tolerations': [{'key': 'sku', 'operator': 'Exists'}]}"));

    CLEANUP(admission_clear) struct admission first = admit(json_incref(manifest), &options);
    CLEANUP(admission_clear) struct admission second = admit(json_incref(first.pod), &options);
    CLEANUP(admission_clear) struct admission no_gpu = admit(pod_of("", CONTAINER("a", ""), ""), &options);
    json_auto_t *applied = json_deep_copy(second.pod);

    assert_json(json_at(second.pod, "spec.tolerations"),
                "[{'key': 'sku', 'operator': 'Exists'},"
                " {'key': 'nvidia.com/gpu', 'operator': 'Exists', 'effect': 'NoSchedule'}]");
    assert_null(json_at(no_gpu.pod, "spec.tolerations"));

    json_object_set(json_at(applied, "spec"), "nodeName", json_at(manifest, "spec.nodeName"));
    json_object_set(json_at(applied, "spec"), "tolerations", json_at(manifest, "spec.tolerations"));
    container_set_limit(first_container(applied), "nvidia.com/gpu_memory", json_string("1024Mi"));

    json_auto_t *updated = admission_reapply(applied, second.pod);

    json_object_del(json_at(first_container(updated), "resources"), "requests");
    assert_true(json_equal(updated, second.pod));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_default_fills_in_only_what_the_author_left_out),
        cmocka_unit_test(a_maximum_holds_for_what_was_asked),
        cmocka_unit_test(a_minimum_leaves_whole_cards_to_kubernetes_or_is_refused_by_name),
        cmocka_unit_test(a_limit_range_without_gpus_is_not_kept),
        cmocka_unit_test(a_limit_counts_if_the_author_of_a_copy_wrote_it_and_not_if_a_webhook_did),
        cmocka_unit_test(a_claim_that_another_webhook_drops_comes_back),
        cmocka_unit_test(a_fraction_is_not_given_to_a_sidecar_that_was_put_first),
        cmocka_unit_test(a_gpu_pod_tolerates_each_taint_once_and_can_be_applied_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
