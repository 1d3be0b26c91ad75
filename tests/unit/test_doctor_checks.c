/* The checks of doctor, and the parts of the other views that need no cards. */
#include "base/format.h"
#include "controller/webhook/webhook_config.h"
#include "core/budget/quota.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"
#include "core/policy/labels.h"
#include "support/quoted.h"
#include "support/test.h"
#include "view/doctor_checks.h"
#include "view/runtime_config.h"
#include "view/why.h"

#define CRI "[plugins.\"io.containerd.grpc.v1.cri\""

TEST(settings_are_found_however_the_file_is_laid_out)
{
    json_auto_t *settings = json_object();
    json_auto_t *expected =
        quoted("{'version': ['2'], 'imports': ['a#b', 'c'], 'plugins.x.y.enable_cdi': ['true'], "
               "'plugins.x.y.sub.key': ['v'], 'list.open': ['end']}");
    ERROR(err);

    assert_ok(settings_scan(
                  settings,
                  "version=2 # enable_cdi = false\r\n#imports = []\nimports = [\n 'a#b', # one\n \"c\",\n]\n"
                  "\n  [ plugins . 'x.y' ]\n\tenable_cdi = false\nenable_cdi = true\nsub.key = "
                  "\"v\"\n[[list]]\nopen = \"end\"",
                  &err),
              &err);
    assert_true(json_equal(settings, expected));
    assert_string_equal(settings_value(settings, "enable_cdi"), "true");
    assert_null(settings_value(settings, "cdi"));
}

TEST(toml_that_is_not_plain_is_refused_and_never_guessed_at)
{
    static const char *const lines[] = {
        "options = { BinaryName = 'nvidia-container-runtime' }",
        "BinaryName = \"\"\"\nnvidia-container-runtime\"\"\"",
        "note = '''\nenable_cdi = true\n'''",
        "BinaryName = \"nvidia\\u002dcontainer-runtime\"",
        "\"Binary\\u004eame\" = 'x'",
        "imports = [\"\"\"a\"\"\"]",
        "runtimes = [{name = 'x'}]",
        "open = \"end",
        "= 1",
        "[table",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        CLEANUP_FREE char *file = xasprintf("version = 2\n%s\n", lines[i]);
        json_auto_t *settings = json_object();
        ERROR(err);

        assert_int_equal(settings_scan(settings, file, &err), -1);
        assert_contains(err.message, "line 2 has TOML that doctor does not read");
    }
}

TEST(cdi_and_the_default_runtime_are_judged_by_each_runtime_s_defaults)
{
    static const struct {
        enum runtime runtime;
        const char *version, *file;
        enum level cdi, default_runtime;
    } cases[] = {
        {RUNTIME_CONTAINERD, "containerd://1.7.24", "", LEVEL_PROBLEM, LEVEL_OK},
        {RUNTIME_CONTAINERD, "containerd://2.0.5-k3s1", "", LEVEL_OK, LEVEL_OK},
        {RUNTIME_CONTAINERD, "containerd://2.1.0", CRI "]\nenable_cdi = false", LEVEL_PROBLEM, LEVEL_OK},
        {RUNTIME_CONTAINERD, NULL, "version = 2", LEVEL_WARNING, LEVEL_OK},
        {RUNTIME_CONTAINERD, NULL, "version = 3\n" CRI "]\ncdi_spec_dirs = ['/etc/cdi']", LEVEL_PROBLEM,
         LEVEL_OK},
        {RUNTIME_CONTAINERD, NULL,
         "version = 3\n" CRI ".containerd.runtimes.nvidia.options]\nBinaryName = 'nvidia-container-runtime'",
         LEVEL_OK, LEVEL_OK},
        {RUNTIME_CONTAINERD, NULL,
         "version = 3\n" CRI ".containerd.runtimes.runc.options]\nBinaryName = 'nvidia-container-runtime'",
         LEVEL_OK, LEVEL_PROBLEM},
        {RUNTIME_CONTAINERD, NULL,
         "version = 3\n" CRI
         ".containerd]\nruntimes . \"runc\".options.BinaryName = 'nvidia-container-runtime'",
         LEVEL_OK, LEVEL_PROBLEM},
        {RUNTIME_CRIO, "cri-o://1.34.0", "[crio.runtime]\ndefault_runtime = 'crun'", LEVEL_OK, LEVEL_OK},
        {RUNTIME_CRIO, "cri-o://1.34.0", "[crio.runtime]\ndefault_runtime = 'nvidia'", LEVEL_OK,
         LEVEL_PROBLEM},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(report_clear) report findings = {0};
        json_auto_t *settings = json_object();
        ERROR(err);

        assert_ok(settings_scan(settings, cases[i].file, &err), &err);
        check_runtime(&findings,
                      &(struct runtime_facts){cases[i].runtime, "file", cases[i].version, settings, NULL});
        assert_int_equal(findings.items[0].level, cases[i].cdi);
        assert_int_equal(findings.items[1].level, cases[i].default_runtime);
    }
}

TEST(a_scheduler_that_lacks_the_api_server_s_gate_is_a_problem)
{
    static const struct {
        const char *option;
        unsigned minor;
        enum level level;
    } cases[] = {
        {"--feature-gates=A=false,DRAPartitionableDevices=true", 34, LEVEL_OK},
        {"--leader-elect", 35, LEVEL_PROBLEM},
        {"--leader-elect", 36, LEVEL_OK},
        {"--feature-gates=DRAPartitionableDevices=false", 36, LEVEL_PROBLEM},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(report_clear) report findings = {0};
        json_auto_t *pod = quoted(
            "{'metadata': {'name': 's', 'namespace': 'kube-system', 'labels': {'component': "
            "'kube-scheduler'}}, "
            "'spec': {'containers': [{'name': 'kube-scheduler', 'command': ['kube-scheduler', '%s']}]}}",
            cases[i].option);
        json_auto_t *pods = json_build("[o]", trim_pod_for_doctor(pod));

        check_gates(&findings, cases[i].minor,
                    &(struct gates){GATE_ON, cases[i].minor > 34 ? GATE_ON : GATE_OFF, GATE_ON}, pods);
        assert_int_equal(findings.count, 1);
        assert_int_equal(findings.items[0].level, cases[i].level);
    }
}

TEST(a_node_is_eligible_by_selector_affinity_and_tolerations)
{
#define TERMS(terms)                                                                                         \
    "'affinity': {'nodeAffinity': {'requiredDuringSchedulingIgnoredDuringExecution': {'nodeSelectorTerms': " \
    "[" terms "]}}}"
#define LABEL(operator, values)                                                                              \
    "{'matchExpressions': [{'key': 'size', 'operator': '" operator"', 'values': [" values "]}]}"
    static const struct {
        const char *pod, *node;
        bool eligible;
    } cases[] = {
        {"'nodeSelector': {'size': '8'}", "", true},
        {"'nodeSelector': {'zone': 'a'}", "", false},
        {TERMS(LABEL("In", "'4'") ", " LABEL("Gt", "'7'")), "", true},
        {TERMS(LABEL("NotIn", "'8'") ", " LABEL("DoesNotExist", "") ", {}"), "", false},
        {TERMS("{'matchFields': [{'key': 'metadata.name', 'operator': 'In', 'values': ['other']}]}"), "",
         false},
        {"", "'unschedulable': true", false},
        {"", "'taints': [{'key': 'k', 'effect': 'PreferNoSchedule'}]", true},
        {"'tolerations': [{'key': 'k', 'value': 'w'}]",
         "'taints': [{'key': 'k', 'value': 'v', 'effect': 'NoSchedule'}]", false},
        {"'tolerations': [{'operator': 'Exists'}]",
         "'unschedulable': true, 'taints': [{'key': 'k', 'effect': 'NoExecute'}]", true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *pod = quoted("{'spec': {%s}}", cases[i].pod);
        json_auto_t *node =
            quoted("{'metadata': {'name': 'n', 'labels': {'size': '8'}}, 'spec': {%s}}", cases[i].node);
        json_auto_t *trimmed = trim_node_for_placement(node);

        assert_int_equal(pod_may_use_node(pod, trimmed), cases[i].eligible);
    }
}

TEST(why_passes_on_a_failed_prepare_without_its_escape_codes)
{
    json_auto_t *pod = quoted("{'metadata': {'name': 'p', 'namespace': 'n'}, 'spec': {'nodeName': 'node'}, "
                              "'status': {'phase': 'Pending'}}");
    json_auto_t *claims =
        quoted("{'gpu': {'metadata': {'name': 'c'}, 'status': {'allocation': {'devices': {'results': "
               "[{'driver': 'gpu.nvidia.com', 'pool': 'node', 'device': 'gpu-0'}]}}}}}");
    json_auto_t *events = quoted(
        "[{'reason': 'FailedPrepareDynamicResources', 'lastTimestamp': '2', 'message': 'in use\\u001b[2J'}, "
        "{'reason': 'FailedPrepareDynamicResources', 'lastTimestamp': '1', 'message': 'older'}]");
    CLEANUP(why_answer_clear)
    struct why_answer answer = why_explain(&(struct why_input){
        .pod = pod, .events = events, .claims = claims, .snapshot = &(struct snapshot){.pools = NULL}});

    assert_int_equal(answer.verdict, VERDICT_NOT_PREPARED);
    assert_string_equal(answer.text.data, "p got gpu-0 of node. It has not started: in use?[2J");
}

TEST(memory_is_never_overstated)
{
    static const struct {
        uint64_t mib;
        const char *words;
    } cases[] = {{0, "0Gi"},       {1023, "1023Mi"}, {5694, "5.5Gi"},
                 {10239, "9.9Gi"}, {40960, "40Gi"},  {143771, "140Gi"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *words = format_memory(cases[i].mib);

        assert_string_equal(words, cases[i].words);
    }
}

TEST(the_gpu_operator_s_leftover_label_is_named_on_our_nodes_only)
{
    static const char *const nodes[][3] = {
        {"left", "all-disabled", LABELS_ANNOTATION},
        {"chosen", "all-1g.10gb", LABELS_ANNOTATION},
        {"theirs", "all-disabled", "other"},
    };
    CLEANUP(report_clear) report findings = {0};
    json_t *trimmed = json_array();

    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        json_auto_t *node = quoted("{'metadata': {'name': '%s', 'labels': {'nvidia.com/mig.config': '%s'}, "
                                   "'annotations': {'%s': ''}}}",
                                   nodes[i][0], nodes[i][1], nodes[i][2]);

        json_array_append_new(trimmed, trim_node(node));
    }

    CLEANUP(snapshot_clear)
    struct snapshot snapshot = snapshot_make((struct snapshot_objects){.nodes = trimmed});

    check_cards(&findings, &snapshot, NULL);
    assert_int_equal(findings.count, 1);
    assert_int_equal(findings.items[0].level, LEVEL_WARNING);
    assert_true(has_suffix(findings.items[0].message, "allows no slices on left"));
}

TEST(a_quota_on_a_name_that_the_webhook_leaves_is_sound)
{
    static const struct {
        const char *leave;
        enum level level;
    } cases[] = {
        {"", LEVEL_PROBLEM},
        {"nvidia.com/gpu.shared", LEVEL_PROBLEM},
        {"nvidia.com/gpu", LEVEL_PROBLEM},
        {"nvidia.com/gpu,nvidia.com/gpu.shared", LEVEL_OK},
    };
    json_auto_t *quota = quoted("{'metadata': {'name': 'q', 'namespace': 'n'}, 'spec': {'hard': "
                                "{'requests.nvidia.com/gpu': '1', 'requests.nvidia.com/gpu.shared': '1'}}}");
    json_auto_t *quotas = json_build("[o]", trim_budget(quota));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(report_clear) report findings = {0};
        CLEANUP(strings_clear) strings leave = strings_split(cases[i].leave, ",");
        json_auto_t *registration = registration_object(
            &(struct controller_options){.namespace = "n", .service = "s", .leave = leave}, "", NULL);

        check_quotas(&findings, quotas, registration_pod_filter(registration));
        assert_int_equal(findings.items[0].level, cases[i].level);
    }
}

TEST(a_plan_is_overdue_only_once_nobody_renews_its_reservation)
{
    static const struct {
        int now_s;
        const char *overdue;
    } cases[] = {{1000, NULL}, {5010, NULL}, {5100, "a still has a reservation or an eviction plan"}};
    json_auto_t *plan = quoted("{'since': 1000000, 'moves': true, 'evict': [{'pod': 'n/p', 'uid': 'u'}], "
                               "'rooms': [{'node': 'b', 'pod': 'n/w', 'uid': 'w', 'devices': "
                               "[{'name': 'gpu-0', 'claim': 'c', 'request': 0}]}]}");
    CLEANUP_FREE char *text = json_print(plan);
    json_auto_t *a = json_build("{s:{s:s, s:{s:s}}}", "metadata", "name", "a", "annotations",
                                "evictions.gpucarve.io/x", text);
    json_auto_t *b = json_build("{s:{s:s, s:{s:s}}}", "metadata", "name", "b", "annotations",
                                "gpucarve.io/reserved", "{\"devices\": [\"gpu-0\"], \"until\": 5000}");
    json_auto_t *nodes = json_build("[o, o]", trim_node_for_doctor(a), trim_node_for_doctor(b));

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(report_clear) report findings = {0};

        check_evictions(&findings, nodes, cases[i].now_s);
        assert_int_equal(report_count(&findings, LEVEL_WARNING), cases[i].overdue ? 2 : 0);
        if (cases[i].overdue)
            assert_contains(findings.items[0].message, cases[i].overdue);
    }
}

TEST(why_passes_on_an_idle_warning_until_it_is_cancelled)
{
    json_auto_t *pod = quoted("{'metadata': {'name': 'p', 'namespace': 'n'}, 'spec': {'nodeName': 'node'}}");
    json_auto_t *claims =
        quoted("{'gpu': {'metadata': {'name': 'c'}, 'status': {'allocation': {'devices': {'results': "
               "[{'driver': 'gpu.nvidia.com', 'pool': 'node', 'device': 'gpu-0'}]}}}}}");
    json_auto_t *events =
        quoted("[{'reason': 'GPUIdle', 'lastTimestamp': '2026-01-01T00:00:00Z', 'message': 'It is idle'}]");
    struct why_input input = {
        .pod = pod, .events = events, .claims = claims, .snapshot = &(struct snapshot){.pools = NULL}};
    CLEANUP(why_answer_clear) struct why_answer warned = why_explain(&input);

    json_array_append_new(events, quoted("{'reason': 'GPUIdleEvictionCancelled', 'message': 'It works', "
                                         "'lastTimestamp': '2026-01-01T00:01:00Z'}"));

    CLEANUP(why_answer_clear) struct why_answer cancelled = why_explain(&input);

    assert_string_equal(warned.text.data,
                        "p got gpu-0 of node. Its node warned at 2026-01-01T00:00:00Z: It is idle.");
    assert_string_equal(cancelled.text.data, "p got gpu-0 of node.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_found_however_the_file_is_laid_out),
        cmocka_unit_test(toml_that_is_not_plain_is_refused_and_never_guessed_at),
        cmocka_unit_test(cdi_and_the_default_runtime_are_judged_by_each_runtime_s_defaults),
        cmocka_unit_test(a_scheduler_that_lacks_the_api_server_s_gate_is_a_problem),
        cmocka_unit_test(a_node_is_eligible_by_selector_affinity_and_tolerations),
        cmocka_unit_test(why_passes_on_a_failed_prepare_without_its_escape_codes),
        cmocka_unit_test(memory_is_never_overstated),
        cmocka_unit_test(the_gpu_operator_s_leftover_label_is_named_on_our_nodes_only),
        cmocka_unit_test(a_quota_on_a_name_that_the_webhook_leaves_is_sound),
        cmocka_unit_test(a_plan_is_overdue_only_once_nobody_renews_its_reservation),
        cmocka_unit_test(why_passes_on_an_idle_warning_until_it_is_cancelled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
