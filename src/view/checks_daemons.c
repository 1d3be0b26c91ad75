/* The check of gpucarve's own pods. A node's offers outlast its daemon, so they do not show that it runs. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "core/api/pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/policy/labels.h"

enum trouble {
    TROUBLE_NONE,
    TROUBLE_UNSCHEDULED,
    TROUBLE_IMAGE,
    TROUBLE_EXITS,
    TROUBLE_NOT_STARTED,
    TROUBLE_NOT_READY,
    TROUBLE_COUNT,
};

static const struct {
    const char *words, *mend;
    const char *verb; /* of the kubectl command that says more */
} troubles[TROUBLE_COUNT] = {
    [TROUBLE_UNSCHEDULED] = {"cannot be scheduled",
                             "make room for it, or change its place in the chart's values", "describe pod"},
    [TROUBLE_IMAGE] = {"cannot get its image",
                       "set the chart's image and imagePullSecrets to what the nodes can pull",
                       "describe pod"},
    [TROUBLE_EXITS] = {"keeps exiting", "correct what it reports as it exits", "logs"},
    [TROUBLE_NOT_STARTED] = {"has not started", "if that lasts, correct what its events report",
                             "describe pod"},
    [TROUBLE_NOT_READY] = {"is not ready", "if that lasts, correct what its log reports", "logs"},
};

static const struct daemon {
    const char *component, *name;
    bool on_delete; /* an upgrade does not replace its pod */
} daemons[] = {
    {"node", "node daemon", false},
    {"device-plugin", "node daemon", false},
    {"mps", "MPS supervisor", true},
    {"controller", "controller", false},
};

/* A container that keeps exiting is waiting, terminated or briefly running, by turns. */
static enum trouble trouble_of(const json_t *pod, const char **detail)
{
    const json_t *status = json_array_get(json_at(pod, "status.containerStatuses"), 0);
    const json_t *last_exit = json_at(status, "state.terminated") ? json_at(status, "state.terminated")
                                                                  : json_at(status, "lastState.terminated");
    const char *waiting = json_string_at(status, "state.waiting.reason");

    *detail = json_string_at(status, "state.waiting.message");
    if (streq(json_string_at(object_condition(pod, "Ready"), "status"), "True"))
        return TROUBLE_NONE;
    if (!json_at(pod, "spec.nodeName")) {
        *detail = json_string_at(object_condition(pod, "PodScheduled"), "message");
        return TROUBLE_UNSCHEDULED;
    }
    if (waiting && strstr(waiting, "Image"))
        return TROUBLE_IMAGE;
    if (json_at(status, "state.running"))
        return TROUBLE_NOT_READY;
    if (!last_exit)
        return TROUBLE_NOT_STARTED;
    *detail = json_string_at(last_exit, "message");
    return TROUBLE_EXITS;
}

/* Until it is bound, a DaemonSet's pod names its node in its affinity. */
static const char *node_of(const json_t *pod)
{
    JSON_FOREACH(term, json_at(pod, "spec.affinity.nodeAffinity." AFFINITY_REQUIRED ".nodeSelectorTerms"))
        JSON_FOREACH(field, json_at(term, "matchFields"))
            if (streq(json_string_at(field, "operator"), "In") && !json_at(pod, "spec.nodeName"))
                return json_string_value(json_array_get(json_at(field, "values"), 0));
    return json_string_at(pod, "spec.nodeName");
}

/* The kubelet keeps the end of the log as the message of an exit, and the cause is in its last lines. */
static json_t *last_lines(const char *text)
{
    CLEANUP(strings_clear) strings lines = strings_split(text ? text : "", "\n");
    CLEANUP(text_clear) struct text tail = {0};

    for (size_t i = lines.count > 2 ? lines.count - 2 : 0; i < lines.count; i++)
        text_join(&tail, "; ", "%s", lines.items[i]);
    return json_printable(tail.data);
}

json_t *trim_daemon_pod(json_t *pod, const char *component)
{
    const char *detail;

    if (!component || pod_has_ended(pod) || json_string_at(pod, "metadata.deletionTimestamp"))
        return NULL;

    enum trouble trouble = trouble_of(pod, &detail);

    return json_build("{s:o, s:s, s:o*, s:i, s:o*}", "metadata", trim_metadata(pod), "component", component,
                      "node", json_printable(node_of(pod)), "trouble", (int)trouble, "detail",
                      last_lines(detail));
}

json_t *trim_daemon_workload(json_t *workload, const char *component)
{
    if (!component)
        return NULL;
    return json_build("{s:o, s:s, s:I}", "metadata", trim_metadata(workload), "component", component, "lacks",
                      json_integer_at(workload, "status.desiredNumberScheduled") -
                          json_integer_at(workload, "status.currentNumberScheduled"));
}

static void report_trouble(report *findings, json_t *pods, const struct daemon *daemon, enum trouble trouble)
{
    CLEANUP(strings_clear) strings nodes = {0};
    const json_t *example = NULL;

    JSON_FOREACH(pod, pods) {
        if (!streq(json_string_at(pod, "component"), daemon->component) ||
            json_integer_at(pod, "trouble") != trouble)
            continue;
        example = example ? example : pod;
        if (json_string_at(pod, "node"))
            strings_add_once(&nodes, json_string_at(pod, "node"));
    }
    if (!example)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);
    const char *detail = json_string_at(example, "detail");

    report_add(findings, CHECK_DAEMONS, LEVEL_PROBLEM, "the %s %s%s%s%s%s", daemon->name,
               troubles[trouble].words, nodes.count ? " on " : "", list, detail ? ": " : "",
               detail ? detail : "");
    report_hint(findings, "%s%s; see \"kubectl %s -n %s %s\"", troubles[trouble].mend,
                daemon->on_delete ? ", then delete this pod, which no upgrade replaces" : "",
                troubles[trouble].verb, json_string_at(example, "metadata.namespace"),
                json_string_at(example, "metadata.name"));
}

static bool is_node_daemon(const json_t *trimmed)
{
    const char *component = json_string_at(trimmed, "component");

    return streq(component, "node") || streq(component, "device-plugin");
}

/* The nodes that a node daemon has labelled, and that now have none. Only a node that reports a container
 * runtime can have a pod. */
static void check_missing_pods(report *findings, const struct snapshot *snapshot, const json_t *set,
                               json_t *pods)
{
    CLEANUP(strings_clear) strings nodes = {0};
    json_auto_t *served = json_object();

    JSON_FOREACH(pod, pods)
        if (is_node_daemon(pod))
            json_object_set_new(served, json_string_at(pod, "node"), json_true());
    JSON_FOREACH(node, snapshot->objects.nodes)
        if (json_true_at(node, "ours") && json_string_at(node, "runtime") &&
            *json_string_at(node, "runtime") &&
            !json_object_get(served, json_string_at(node, "metadata.name")))
            strings_add(&nodes, "%s", json_string_at(node, "metadata.name"));
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_DAEMONS, LEVEL_PROBLEM,
               "the node daemon has no pod on %s, where it ran before", list);
    report_hint(findings,
                "see that the chart's node.nodeSelector and node.tolerations cover the node, and \"kubectl "
                "describe daemonset -n %s %s\". If the node is to have none, run \"kubectl annotate node "
                "NAME " LABELS_ANNOTATION "-\"",
                json_string_at(set, "metadata.namespace"), json_string_at(set, "metadata.name"));
}

static void check_ready_nodes(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings nodes = {0};

    JSON_FOREACH(node, snapshot->objects.nodes)
        if (json_true_at(node, "ours") && !json_true_at(node, "ready"))
            strings_add(&nodes, "%s", json_string_at(node, "metadata.name"));
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_DAEMONS, LEVEL_PROBLEM, "no pod can start on %s, which %s not ready", list,
               nodes.count == 1 ? "is" : "are");
    report_hint(findings, "see that the node is up, and that its kubelet runs");
}

void check_daemons(report *findings, const struct snapshot *snapshot, json_t *workloads, json_t *pods)
{
    const json_t *node_set = NULL;

    check_ready_nodes(findings, snapshot);
    for (const struct daemon *daemon = daemons; daemon < daemons + COUNT_OF(daemons); daemon++)
        for (enum trouble trouble = TROUBLE_NONE + 1; trouble < TROUBLE_COUNT; trouble++)
            report_trouble(findings, pods, daemon, trouble);
    JSON_FOREACH(set, workloads) {
        int lacks = (int)json_integer_at(set, "lacks");

        node_set = is_node_daemon(set) ? set : node_set;
        if (lacks <= 0)
            continue;
        report_add(findings, CHECK_DAEMONS, LEVEL_PROBLEM, "the DaemonSet %s lacks its pod on %d node%s",
                   json_string_at(set, "metadata.name"), lacks, PLURAL(lacks));
        report_hint(findings, "run \"gpucarve why daemonset/%s -n %s\"", json_string_at(set, "metadata.name"),
                    json_string_at(set, "metadata.namespace"));
    }
    if (node_set)
        check_missing_pods(findings, snapshot, node_set, pods);
    report_pass(findings, CHECK_DAEMONS,
                json_array_size(pods) ? "gpucarve's pods are ready" : "gpucarve has no pods to check");
}
