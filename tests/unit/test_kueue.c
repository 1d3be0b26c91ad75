/* What Kueue is told to charge for Jobs and for plain pods, and the roles of a pod group. */
#include "core/admission/kueue_pod.h"
#include "core/admission/kueue_workload.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "support/pods.h"
#include "support/quoted.h"
#include "support/test.h"

#define KUEUE_GATE "kueue.x-k8s.io/admission"
#define KEY_ROLE "kueue.x-k8s.io/role-hash"
#define NO_WHOLE_CARDS "'gpucarve.io/whole-cards': '0'"
#define ONE_PIECE GPUS("1") "," NO_WHOLE_CARDS
#define PERCENTAGE(amount) "'nvidia.com/gpumem-percentage': '" amount "'"
#define GROUP "'gpucarve.io/group': 'g'"
#define MAIN(limits) CONTAINER("main", limits)

static const strings no_names;
static const struct admission_options defaults = {
    .leave = &no_names, .placement = PLACEMENT_PACK, .pod_id = "first"};

static json_t *through_webhook(json_t *pod, const struct admission_options *options)
{
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(err);

    assert_ok(admission_decide(pod, options, &admission, &err), &err);
    kueue_pod_prepare(&admission, options);
    return json_incref(admission.pod);
}

/* Our webhook, then Kueue's, then ours again. */
static json_t *stored_pod(json_t *written, const struct admission_options *options)
{
    json_auto_t *first = through_webhook(written, options);

    assert_null(kueue_pod_request(first));
    pod_set_gate(first, KUEUE_GATE, true);
    json_object_update_missing_new(json_at(first, "metadata.annotations"), quoted("{'" KEY_ROLE "': 'own'}"));
    return through_webhook(first, options);
}

/* The spec in the admitted Workload of that template. */
static json_t *admitted_spec(json_t *template, const struct admission_options *options)
{
    json_auto_t *workload = json_build("{s:{s:[{s:O}]}}", "spec", "podSets", "template", template);
    json_auto_t *admitted = kueue_workload_admit(workload, options);
    json_auto_t *again = kueue_workload_admit(admitted, options);
    json_t *spec = json_at(json_array_get(json_at(admitted, "spec.podSets"), 0), "template.spec");

    assert_true(json_equal(admitted, again));
    /* Kueue would replace a Workload whose containers differ from the original's. */
    assert_true(json_equal(json_at(spec, "containers"), json_at(template, "spec.containers")));
    return json_incref(spec);
}

static json_t *admitted_spec_of_pod(json_t *stored, const struct admission_options *options)
{
    json_auto_t *template = json_build("{s:O}", "spec", json_at(stored, "spec"));

    return admitted_spec(template, options);
}

static void assert_overhead(const json_t *spec, const char *amounts)
{
    CLEANUP_FREE char *expected = xasprintf("{%s}", amounts);

    if (*amounts)
        assert_json(json_at(spec, "overhead"), expected);
    else
        assert_null(json_at(spec, "overhead"));
}

TEST(the_overhead_holds_what_the_limits_do_not_show)
{
    static const struct {
        const char *annotations, *containers, *init_containers, *of_job, *of_pod;
    } cases[] = {
        {"", MAIN(""), "", "", ""},
        {"", MAIN(GPUS("2")), "", "", GPUS("2")},
        {"", MAIN(MEMORY("10Gi")), "", "", MEMORY("10Gi")},
        {"", MAIN(MEMORY("10G")), "", "", MEMORY("10000000000")},
        {"", MAIN(GPUS("3") "," MEMORY("10Gi")), "", MEMORY("20Gi") "," NO_WHOLE_CARDS,
         GPUS("3") "," MEMORY("30Gi") "," NO_WHOLE_CARDS},
        {"", MAIN(GPUS("2") ", 'nvidia.com/gpumem': '4k'"), "", NO_WHOLE_CARDS,
         GPUS("2") ", 'nvidia.com/gpumem': '4000'," NO_WHOLE_CARDS},
        {"", MAIN(GPUS("1") ", 'nvidia.com/gpucores': '30'"), "", "",
         GPUS("1") ", 'nvidia.com/gpucores': '30'"},
        {"", MAIN("'nvidia.com/mig-1g.10gb': '3'"), "", "", "'nvidia.com/mig-1g.10gb': '3'"},
        /* A whole card beside sized pieces must not be multiplied by 0. */
        {"", MAIN(GPUS("1")) "," CONTAINER("small", GPUS("1") "," MEMORY("5Gi")), "", "",
         GPUS("2") "," MEMORY("5Gi")},
        {"", MAIN(GPUS("1") "," NO_WHOLE_CARDS), "", "'gpucarve.io/whole-cards': '1'",
         GPUS("1") ", 'gpucarve.io/whole-cards': '1'"},
        /* The first init container borrows a claim, and the second holds its own to the end. */
        {"", MAIN(MEMORY("10Gi")), CONTAINER("init", MEMORY("5Gi")), "", MEMORY("10Gi")},
        {"", MAIN(MEMORY("10Gi")), CONTAINER("init", MEMORY("20Gi")), MEMORY("10Gi"), MEMORY("30Gi")},
        {"'gpucarve.io/fraction': '1/3'", MAIN(""), "", PERCENTAGE("34") "," ONE_PIECE,
         PERCENTAGE("34") "," ONE_PIECE},
        {"", MAIN(PERCENTAGE("50")) "," CONTAINER("sidecar", GPUS("0")), "", ONE_PIECE,
         PERCENTAGE("50") "," ONE_PIECE},
        {"'gpucarve.io/fraction': '1/3'", MAIN(GPUS("2")), "", "", GPUS("2")},
        {"'gpu-fraction': '0.5'", MAIN(""), "", PERCENTAGE("50") "," ONE_PIECE,
         PERCENTAGE("50") "," ONE_PIECE},
        {"'gpu-memory': '2048'", MAIN(""), "", "'nvidia.com/gpumem': '2048'," ONE_PIECE,
         "'nvidia.com/gpumem': '2048'," ONE_PIECE},
        {GROUP, MAIN(""), "", GPUS("1"), GPUS("1")},
        {GROUP ", 'gpucarve.io/group-memory': '30Gi'", MAIN(""), "", MEMORY("30Gi"), MEMORY("30Gi")},
        {GROUP, MAIN(MEMORY("4Gi")) "," CONTAINER("other", MEMORY("2Gi")), "", "", MEMORY("6Gi")},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *written = pod_of(cases[i].annotations, cases[i].containers, cases[i].init_containers);
        json_auto_t *stored = stored_pod(written, &defaults);
        json_auto_t *of_job = admitted_spec(written, &defaults);
        json_auto_t *of_pod = admitted_spec_of_pod(stored, &defaults);

        assert_overhead(of_job, cases[i].of_job);
        assert_overhead(of_pod, cases[i].of_pod);
        assert_null(json_at(of_pod, "resourceClaims"));
    }
}

TEST(other_claims_and_the_overhead_of_a_runtime_class_stay)
{
    json_auto_t *written = pod_of("", MAIN(MEMORY("10Gi")), "");

    json_object_update_new(json_at(written, "spec"),
                           quoted("{'overhead': {'cpu': '1'}, 'resourceClaims': [{'name': 'nic'}]}"));

    json_auto_t *stored = stored_pod(written, &defaults);
    json_auto_t *spec = admitted_spec_of_pod(stored, &defaults);

    assert_overhead(spec, "'cpu': '1', " MEMORY("10Gi"));
    assert_json(json_at(spec, "resourceClaims"), "[{'name': 'nic'}]");
}

TEST(a_card_that_is_left_in_the_limits_is_charged_beside_the_pieces)
{
    CLEANUP(strings_clear) strings leave = strings_split(RESOURCE_GPU, " ");
    const struct admission_options options = {.leave = &leave};
    json_auto_t *written =
        pod_of("", MAIN(GPUS("1")) "," CONTAINER("small", GPUS("1") "," MEMORY("5Gi")), "");
    json_auto_t *stored = stored_pod(written, &options);
    json_auto_t *spec = admitted_spec_of_pod(stored, &options);

    assert_overhead(spec, GPUS("1") "," MEMORY("5Gi"));
}

TEST(a_variable_that_the_author_wrote_lowers_no_charge)
{
    json_auto_t *small = pod_of("", MAIN(MEMORY("1Gi")), ""), *stored_small = stored_pod(small, &defaults);
    json_auto_t *large = pod_of("", MAIN(GPUS("2") "," MEMORY("40Gi")), "");

    json_object_set(first_container(large), "env", json_at(first_container(stored_small), "env"));

    json_auto_t *stored = stored_pod(large, &defaults);
    json_auto_t *of_pod = admitted_spec_of_pod(stored, &defaults), *of_job = admitted_spec(large, &defaults);

    assert_overhead(of_pod, GPUS("2") "," MEMORY("80Gi") "," NO_WHOLE_CARDS);
    assert_overhead(of_job, MEMORY("40Gi") "," NO_WHOLE_CARDS);
}

TEST(a_job_that_was_copied_from_a_stored_pod_is_charged_as_that_pod)
{
    json_auto_t *written = pod_of("", MAIN(MEMORY("10Gi")), ""), *stored = stored_pod(written, &defaults);
    json_auto_t *spec = admitted_spec(stored, &defaults);

    assert_overhead(spec, MEMORY("10Gi"));
    assert_null(json_at(spec, "resourceClaims"));
}

TEST(claims_stay_for_kueue_to_judge_unless_their_request_is_known)
{
    const struct admission_options flat = {.leave = &no_names, .claims.flat = true};
    json_auto_t *written = pod_of("", MAIN(MEMORY("10Gi")), "");
    json_auto_t *with_template = stored_pod(written, &flat), *damaged = stored_pod(written, &defaults);

    json_object_set_new(json_array_get(json_at(first_container(damaged), "env"), 0), "value",
                        json_string("{"));

    json_auto_t *of_flat = admitted_spec_of_pod(with_template, &flat);
    json_auto_t *of_damaged = admitted_spec_of_pod(damaged, &defaults);

    assert_true(json_equal(of_flat, json_at(with_template, "spec")));
    assert_true(json_equal(of_damaged, json_at(damaged, "spec")));
}

TEST(a_workload_of_any_shape_is_left_as_it_is)
{
    static const char *const pod_sets[] = {
        "3",
        "[3]",
        "[{'template': 3}]",
        "[{'template': {}}]",
        "[{'template': {'spec': {'containers': [3]}}}]",
        ("[{'template': {'spec': {'containers': [" MAIN(MEMORY("lots")) "]}}}]"),
    };

    for (size_t i = 0; i < COUNT_OF(pod_sets); i++) {
        json_auto_t *workload = quoted("{'spec': {'podSets': %s}}", pod_sets[i]);
        json_auto_t *admitted = kueue_workload_admit(workload, &defaults);

        assert_true(json_equal(workload, admitted));
    }
}

/* Takes over `written`. */
static char *role_of(json_t *written, const char *pod_id)
{
    struct admission_options options = defaults;

    options.pod_id = pod_id;

    json_auto_t *submitted = as_submitted(written), *stored = stored_pod(submitted, &options);

    return xstrdup(json_string_value(json_object_get(json_at(stored, "metadata.annotations"), KEY_ROLE)));
}

TEST(pods_have_one_role_if_they_ask_for_the_same)
{
    json_t *elsewhere = pod_of("", MAIN(MEMORY("10Gi")), "");

    json_object_set_new(json_at(elsewhere, "spec"), "nodeSelector", quoted("{'zone': 'b'}"));

    CLEANUP_FREE char *first = role_of(pod_of("", MAIN(MEMORY("10Gi")), ""), "first");
    CLEANUP_FREE char *second = role_of(pod_of("", MAIN(MEMORY("10Gi")), ""), "second");
    CLEANUP_FREE char *larger = role_of(pod_of("", MAIN(MEMORY("20Gi")), ""), "first");
    CLEANUP_FREE char *selecting = role_of(elsewhere, "first");
    CLEANUP_FREE char *named = role_of(pod_of("'" KEY_ROLE "': 'worker'", MAIN(MEMORY("10Gi")), ""), "first");

    assert_string_equal(first, second);
    assert_string_not_equal(first, larger);
    assert_string_not_equal(first, selecting);
    assert_string_equal(named, "worker");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_overhead_holds_what_the_limits_do_not_show),
        cmocka_unit_test(other_claims_and_the_overhead_of_a_runtime_class_stay),
        cmocka_unit_test(a_card_that_is_left_in_the_limits_is_charged_beside_the_pieces),
        cmocka_unit_test(a_variable_that_the_author_wrote_lowers_no_charge),
        cmocka_unit_test(a_job_that_was_copied_from_a_stored_pod_is_charged_as_that_pod),
        cmocka_unit_test(claims_stay_for_kueue_to_judge_unless_their_request_is_known),
        cmocka_unit_test(a_workload_of_any_shape_is_left_as_it_is),
        cmocka_unit_test(pods_have_one_role_if_they_ask_for_the_same),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
