#include "core/admission/admission.h"
#include "core/admission/pod_edit.h"
#include "core/cluster/request_text.h"
#include "core/fit/pod.h"
#include "support/pods.h"
#include "support/quoted.h"
#include "support/test.h"

#define HALF "'gpu-fraction': '0.5'"
#define GROUP "'gpucarve.io/group': 'g'"
#define GPUMEM "'nvidia.com/gpumem': '3k'"
#define VGPU(name, amount) "'volcano.sh/vgpu-" name "': '" amount "'"
#define USE(list) "'nvidia.com/use-gputype': '" list "'"
#define NOUSE(list) "'nvidia.com/nouse-gputype': '" list "'"
#define MODE(mode) "'nvidia.com/vgpu-mode': '" mode "'"
#define NODE_POLICY(policy) "'hami.io/node-scheduler-policy': '" policy "'"
#define GPU_POLICY(policy) "'hami.io/gpu-scheduler-policy': '" policy "'"
#define UUID_A "GPU-aaaaaaaa-1111-2222-3333-444444444444"
#define UUID_B "GPU-bbbbbbbb-1111-2222-3333-444444444444"
#define UPPER_UUID_A "GPU-AAAAAAAA-1111-2222-3333-444444444444"

static const struct admission_options plain = {.leave = &(const strings){0}};

static json_t *pod_with(const char *annotations, const char *limits)
{
    CLEANUP_FREE char *container = xasprintf(CONTAINER("a", "%s"), limits);

    return as_submitted(pod_of(annotations, container, ""));
}

/* Takes over `pod`. It also shows that a second pass changes nothing, and that the stored request gives the
 * same claim. */
static struct admission admit(json_t *pod, const struct admission_options *options)
{
    struct admission first = {0};
    CLEANUP(admission_clear) struct admission second = {0};
    ERROR(err);

    assert_ok(admission_decide(pod, options, &first, &err), &err);
    assert_ok(admission_decide(first.pod, options, &second, &err), &err);
    assert_true(json_equal(first.pod, second.pod));
    JSON_FOREACH(reference, json_at(first.pod, "spec.resourceClaims")) {
        json_auto_t *recovered = NULL;

        assert_ok(
            claim_template_recover(pod_request_text(first.pod), reference, options->claims, &recovered, &err),
            &err);
        assert_true(
            json_equal(recovered, json_object_get(first.templates, claim_template_named_by(reference))));
    }
    json_decref(pod);
    return first;
}

static void assert_warning(const struct admission *admission, const char *part)
{
    CLEANUP_FREE char *all = strings_join(&admission->warnings, "\n");

    if (part)
        assert_contains(all, part);
    else
        assert_string_equal(all ? all : "", "");
}

TEST(each_spelling_gives_the_claim_of_its_equal)
{
    static const struct {
        const char *annotations, *limits, *own_annotations, *own_limits, *warning;
    } cases[] = {
        {HALF, "", "'gpucarve.io/fraction': '1/2'", "", NULL},
        {"'gpu-fraction': '7e-2'", "", "'gpucarve.io/fraction': '0.07'", "", NULL},
        {"'gpu-memory': '2000'", "", "", MEMORY("2000Mi"), NULL},
        {"'gpu-memory': '100'", "", "", MEMORY("256Mi"), "the smallest piece"},
        {HALF ", 'gpu-fraction-num-devices': '2'", "", "'gpucarve.io/fraction': '1/2'", GPUS("2"), NULL},
        {HALF ", 'mps': 'true'", "", "'gpucarve.io/fraction': '1/2', 'gpucarve.io/isolation': 'mps'", "",
         NULL},
        {HALF, GPUS("1"), "", GPUS("1"), "gpu-fraction is ignored"},
        {"'gpu-memory': '8Gi'", GPUMEM, "", GPUMEM, "gpu-memory is ignored"},
        {HALF ", 'gpucarve.io/fraction': '0.25'", "", "'gpucarve.io/fraction': '0.25'", "",
         "gpu-fraction is ignored"},
        {HALF ", " GROUP, GPUMEM, GROUP, GPUMEM, "gpu-fraction is ignored"},
        {"'mps': 'true'", GPUMEM, "", GPUMEM, NULL},
        {HALF ", 'mps': 'True'", "", "'gpucarve.io/fraction': '1/2'", "", NULL},
        {"", VGPU("memory", "3k"), "", GPUMEM, NULL},
        {"", VGPU("number", "2") "," VGPU("memory", "3k") "," VGPU("memory-percentage", "90"), "",
         GPUS("2") "," GPUMEM, NULL},
        {"", VGPU("number", "1") "," VGPU("memory", "0") "," VGPU("memory-percentage", "25"),
         "'gpucarve.io/fraction': '1/4'", "", NULL},
        {"", VGPU("number", "1") "," VGPU("cores", "30"), "'gpucarve.io/fraction': '1'",
         "'nvidia.com/gpucores': '30'", NULL},
        {"'volcano.sh/vgpu-mode': 'mig'", VGPU("memory", "3k"), "'gpucarve.io/isolation': 'hardware'", GPUMEM,
         NULL},
        {"'volcano.sh/vgpu-mode': 'MIG'", VGPU("memory", "3k"), "", GPUMEM, "has no effect"},
        {"", GPUMEM ", 'nvidia.com/gpumem-percentage': '50'", "", GPUMEM, NULL},
        {"", GPUMEM ", 'nvidia.com/priority': '0'", "", GPUMEM, "nvidia.com/priority is ignored"},
        {MODE("mig"), GPUMEM, "'gpucarve.io/isolation': 'hardware'", GPUMEM, NULL},
        {MODE("hami-core"), GPUMEM, "'gpucarve.io/isolation': 'mps'", GPUMEM, NULL},
        {MODE("hami-core"), GPUS("1"), "", GPUS("1"), NULL},
        {MODE("hami-core"), GPUS("2") "," GPUMEM, "", GPUS("2") "," GPUMEM, "vgpu-mode has no effect"},
        {MODE("hami-core,mig"), GPUMEM, "", GPUMEM, NULL},
        {"'nvidia.com/numa-bind': 'T'", GPUS("2"), "'gpucarve.io/topology': 'numa'", GPUS("2"), NULL},
        {"'nvidia.com/numa-bind': 'yes'", GPUS("2"), "", GPUS("2"), NULL},
        {USE(" ") "," NOUSE("") ", 'nvidia.com/use-gpuuuid': ''", GPUS("1"), "", GPUS("1"), NULL},
        {"'nvidia.com/use-gpuuuid': '" UUID_A " , " UUID_B "', 'nvidia.com/nouse-gpuuuid': '" UUID_B "'",
         GPUS("1"), "'gpucarve.io/uuid': '" UUID_A "," UUID_B ",!" UUID_B "'", GPUS("1"), NULL},
        {"'nvidia.com/nouse-gpuuuid': '" UPPER_UUID_A "'", GPUS("1"), "", GPUS("1"), "letter case counts"},
        {GPU_POLICY("mutex"), GPUMEM, "", GPUMEM ", 'nvidia.com/gpucores': '100'", "gets whole cards"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(admission_clear)
        struct admission theirs = admit(pod_with(cases[i].annotations, cases[i].limits), &plain);
        CLEANUP(admission_clear)
        struct admission own = admit(pod_with(cases[i].own_annotations, cases[i].own_limits), &plain);

        assert_int_equal(json_object_size(theirs.templates), 1);
        if (!json_equal(theirs.templates, own.templates))
            fail_msg("%s %s", cases[i].annotations, cases[i].limits);
        assert_false(pod_has_limit(theirs.pod, "volcano.sh/vgpu-number") ||
                     pod_has_limit(theirs.pod, HAMI_PRIORITY));
        assert_warning(&theirs, cases[i].warning);
    }
}

TEST(what_its_own_tool_refuses_or_never_places_is_refused_with_the_cause)
{
    static const char *const cases[][3] = {
        {"'gpu-fraction': '1'", "", "gpu-fraction cannot be \"1\""},
        {"'gpu-fraction': '1/2'", "", "write a decimal"},
        {"'gpu-fraction': '500m'", "", "write a decimal"},
        {"'gpu-fraction': 'NaN'", "", "write a decimal"},
        {"'gpu-fraction': ''", "", "write a decimal"},
        {"'gpu-memory': '2000Mi'", "", "digits alone"},
        {HALF ", 'gpu-memory': '2000'", "", "both give the size"},
        {HALF ", 'gpu-fraction-num-devices': '0'", "", "a count of cards"},
        {HALF ", 'gpu-fraction-container-name': 'b'", "", "one of the pod's containers"},
        {"'gpu-fraction-num-devices': '2'", "", "needs a size"},
        {"'nvidia.com/container.a.gpu-memory.request': '8Gi'", "", "nvidia.com/gpu_memory in its place"},
        {"", VGPU("memory", "4"), "webhook.volcano.memoryFactor MiB, which is 1"},
        {"", VGPU("memory", "4Gi"), "with no unit"},
        {"", VGPU("number", "1") "," GPUS("1"), "cannot stand beside Volcano's limits"},
        {MODE("MIG"), GPUS("1"), "matches no card"},
        {MODE(""), GPUS("1"), "matches no card"},
        {"'nvidia.com/use-gpuuuid': '" UPPER_UUID_A "'", GPUS("1"), "matches no card"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *pod = pod_with(cases[i][0], cases[i][1]);
        CLEANUP(admission_clear) struct admission admission = {0};
        ERROR(err);

        assert_true(admission_decide(pod, &plain, &admission, &err) < 0);
        assert_contains(err.message, cases[i][2]);
    }
}

TEST(models_match_by_the_rule_of_the_tool_whose_limits_the_pod_has)
{
    static const char *const products[] = {"NVIDIA A100-SXM4-40GB", "NVIDIA A10", "NVIDIA L40S", "Tesla T4"};
    static const char *const cases[][3] = {
        {USE("a10"), GPUS("1"), "1100"},
        {USE("T4, L4"), GPUS("1"), "0011"},
        {USE("A10") "," NOUSE("40gb"), GPUS("1"), "0100"},
        {USE("A1*"), GPUS("1"), "0000"},
        {USE("A100 SXM4"), GPUS("1"), "0000"},
        {USE("NVIDIA-Tesla T4,NVIDIA-NVIDIA L40S"), GPUS("1"), "0011"},
        {USE(","), GPUS("1"), "0000"},
        {NOUSE("A10,") ", 'gpucarve.io/product': 'T4, A10'", GPUS("1"), "0001"},
        {USE("A10") "," NOUSE("40gb"), VGPU("number", "1"), "1100"},
        {USE("L4, 100"), VGPU("number", "1"), "0010"},
        {USE("T4,"), VGPU("number", "1"), "1111"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(admission_clear)
        struct admission admission = admit(pod_with(cases[i][0], cases[i][1]), &plain);
        CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&admission.pod_request, false);
        CLEANUP(text_clear) struct text allowed = {0};

        for (size_t p = 0; p < COUNT_OF(products); p++)
            text_add(&allowed, "%d", !fit_pod_mismatch(&pod, &(struct fit_card){.product = products[p]}));
        assert_string_equal(allowed.data, cases[i][2]);
    }
}

TEST(scheduler_policies_become_the_placement)
{
    static const char *const cases[][3] = {
        {NODE_POLICY("spread"), "spread", NULL},
        {NODE_POLICY("Spread"), "pack", NULL},
        {GPU_POLICY("binpack,numa"), "pack", NULL},
        {GPU_POLICY("spread"), "spread", "over nodes as well"},
        {NODE_POLICY("binpack") "," GPU_POLICY("spread"), "pack", "cannot differ"},
        {NODE_POLICY("spread") ", 'gpucarve.io/placement': 'pack'", "pack", "no effect beside"},
        {GPU_POLICY("Binpack"), "off", "is no policy"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(admission_clear) struct admission admission = admit(pod_with(cases[i][0], GPUS("1")), &plain);
        const json_t *stored = json_object_get(json_at(admission.pod, "metadata.annotations"), KEY_PLACEMENT);

        assert_string_equal(stored ? json_string_value(stored) : "off", cases[i][1]);
        assert_warning(&admission, cases[i][2]);
    }
}

TEST(only_the_container_that_kai_names_gets_the_gpu)
{
    json_t *pod = pod_of(HALF ", 'gpu-fraction-container-name': 'i'", CONTAINER("a", ""), CONTAINER("i", ""));
    CLEANUP(admission_clear) struct admission admission = admit(pod, &plain);

    assert_json(pod_container_named(admission.pod, "a"), CONTAINER("a", ""));
    assert_json(json_at(pod_container_named(admission.pod, "i"), "env"),
                "[{'name': 'GPU_PORTION', 'value': '0.5'}]");
    assert_string_equal(admission.pod_request.containers.items->container, "i");
}

TEST(a_default_limit_does_not_change_what_they_ask_for)
{
    static const char *const cases[][3] = {{HALF, "", "50% of a card"}, {"", VGPU("memory", "3k"), "3000Mi"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *pod = pod_with(cases[i][0], cases[i][1]);

        container_set_limit(first_container(pod), RESOURCE_GPU, json_string("2"));

        CLEANUP(admission_clear) struct admission admission = admit(pod, &plain);
        CLEANUP(fit_pod_clear) struct fit_pod fit = fit_pod_make(&admission.pod_request, false);
        CLEANUP_FREE char *asked = format_requests(&fit);

        assert_string_equal(asked, cases[i][2]);
    }
}

TEST(a_pod_stays_with_the_tool_that_still_serves_it)
{
    static const struct {
        const char *annotations, *limits, *scheduler, *leave, *warning;
    } cases[] = {
        {HALF, "", "kai-scheduler", NULL, "webhook.replaceSchedulers"},
        {"'gpu-fraction': 'bad'", "", "kai-scheduler", "kai", NULL},
        {HALF, "", NULL, "gpu-fraction", "gets no GPU"},
        {"", VGPU("number", "1"), "volcano", NULL, "webhook.replaceSchedulers"},
        {"", VGPU("number", "1") "," VGPU("cores", "5"), NULL, "volcano.sh/vgpu-number", NULL},
        {MODE("MIG") "," NODE_POLICY("spread"), GPUS("1") ", 'nvidia.com/priority': '1'", NULL,
         "nvidia.com/gpu", NULL},
        {USE("A10"), GPUS("1") "," GPUMEM, NULL, "hami", NULL},
        {USE("A10"), GPUS("1") "," GPUMEM, NULL, "nvidia.com/use-gputype", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(strings_clear) strings leave = {0};
        json_auto_t *pod = pod_with(cases[i].annotations, cases[i].limits);

        assert_true(!cases[i].leave || leave_add(&leave, cases[i].leave, &plain.peers));
        json_object_set_new(json_at(pod, "spec"), "schedulerName", json_string(cases[i].scheduler));

        CLEANUP(admission_clear)
        struct admission admission =
            admit(json_incref(pod),
                  &(struct admission_options){.leave = &leave, .pod_id = "x", .placement = PLACEMENT_PACK});

        assert_true(json_equal(admission.pod, pod));
        assert_warning(&admission, cases[i].warning);
    }
}

TEST(a_later_webhook_that_names_volcano_gets_the_limits_back)
{
    CLEANUP(admission_clear) struct admission first = admit(pod_with("", VGPU("memory", "3k")), &plain);

    json_object_set_new(json_at(first.pod, "spec"), "schedulerName", json_string("volcano"));

    CLEANUP(admission_clear) struct admission second = admit(json_incref(first.pod), &plain);

    assert_json(json_at(first_container(second.pod), "resources.limits"), "{" VGPU("memory", "3k") "}");
    assert_null(json_at(second.pod, "spec.resourceClaims"));
}

TEST(volcanos_cores_alone_ask_for_nothing_and_the_author_is_told)
{
    CLEANUP(admission_clear) struct admission admission = admit(pod_with("", VGPU("cores", "30")), &plain);

    assert_false(pod_has_limit(admission.pod, "volcano.sh/vgpu-cores"));
    assert_warning(&admission, "gets no GPU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_gives_the_claim_of_its_equal),
        cmocka_unit_test(what_its_own_tool_refuses_or_never_places_is_refused_with_the_cause),
        cmocka_unit_test(models_match_by_the_rule_of_the_tool_whose_limits_the_pod_has),
        cmocka_unit_test(scheduler_policies_become_the_placement),
        cmocka_unit_test(only_the_container_that_kai_names_gets_the_gpu),
        cmocka_unit_test(a_default_limit_does_not_change_what_they_ask_for),
        cmocka_unit_test(a_pod_stays_with_the_tool_that_still_serves_it),
        cmocka_unit_test(a_later_webhook_that_names_volcano_gets_the_limits_back),
        cmocka_unit_test(volcanos_cores_alone_ask_for_nothing_and_the_author_is_told),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
