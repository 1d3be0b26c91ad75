#include "cli/doctor.h"

#include "cli/chart_objects.h"
#include "controller/webhook/webhook_config.h"
#include "core/budget/quota.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/claim.h"
#include "core/dra/resource_slices.h"
#include "kube/version.h"

#include <time.h>

#define RESOURCE_API "/apis/resource.k8s.io/v1"
#define REGISTRATION_PATH                                                                                    \
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/" REGISTRATION_NAME
#define PROBE_NAME "gpucarve-doctor"
#define UNPROCESSABLE 422

enum list {
    LIST_RESOURCE_SLICES,
    LIST_NODES,
    LIST_CLAIMS,
    LIST_PODS,
    LIST_QUOTAS,
    LIST_EVENTS,
    LIST_COUNT,
};

struct cluster_check {
    report *findings;
    struct kube *kube;
    const char *namespace;
    struct kube_listing lists[LIST_COUNT];
};

static void cluster_check_clear(struct cluster_check *run)
{
    for (size_t i = 0; i < LIST_COUNT; i++)
        kube_listing_clear(&run->lists[i]);
}

/* Takes over `resource_slice`. With a gate off, the API server silently drops its fields. */
static enum gate keeps_field(const struct cluster_check *run, json_t *resource_slice, const char *field)
{
    json_auto_t *reply = NULL;
    ERROR(refusal);

    if (kube_call_now(run->kube, KUBE_POST, RESOURCE_API "/resourceslices?dryRun=All", resource_slice, &reply,
                      &refusal) < 0)
        return GATE_UNKNOWN;
    return json_at(json_array_get(json_at(reply, "spec.devices"), 0), field) ? GATE_ON : GATE_OFF;
}

/* With the gate off the subrequests are dropped, and what is left is not valid. */
static enum gate takes_subrequests(const struct cluster_check *run)
{
    CLEANUP_FREE char *path =
        kube_path(RESOURCE_API "/namespaces/%s/resourceclaimtemplates?dryRun=All", run->namespace);
    json_t *template = json_build("{s:{s:s}, s:{s:{s:{s:[{s:s, s:[{s:s, s:s}]}]}}}}", "metadata", "name",
                                  PROBE_NAME, "spec", "spec", "devices", "requests", "name", "gpu",
                                  "firstAvailable", "name", "any", "deviceClassName", CLASS_NAME);
    ERROR(refusal);

    if (kube_call_now(run->kube, KUBE_POST, path, template, NULL, &refusal) == 0)
        return GATE_ON;
    return refusal.code == UNPROCESSABLE && strstr(refusal.message, "requests[0]") ? GATE_OFF : GATE_UNKNOWN;
}

static struct gates probe_gates(const struct cluster_check *run)
{
    json_t *shareable = pool_probe(PROBE_NAME, POOL_SPLIT);
    struct gates gates = {.prioritized_list = takes_subrequests(run)};

    json_object_set_new(json_at(shareable, "spec"), "devices",
                        json_build("[{s:s, s:b}]", "name", "probe", "allowMultipleAllocations", true));
    gates.consumable_capacity = keeps_field(run, shareable, "allowMultipleAllocations");
    for (enum pool_layout layout = POOL_COMBINED; layout <= POOL_SPLIT && !gates.partitionable_devices;
         layout++)
        gates.partitionable_devices = keeps_field(run, pool_probe(PROBE_NAME, layout), "consumesCounters");
    return gates;
}

/* It passes the restricted pod security standard, and any quota that requires resource requests. */
static json_t *probe_pod(void)
{
    return json_build(
        "{s:{s:s}, s:{s:[{s:s, s:s, s:{s:{s:s, s:s, s:s}}, s:{s:b, s:b, s:{s:[s]}, s:{s:s}}}]}}", "metadata",
        "name", PROBE_NAME, "spec", "containers", "name", "probe", "image", PROBE_NAME, "resources", "limits",
        "cpu", "100m", "memory", "128Mi", "nvidia.com/gpu_memory", "1Gi", "securityContext",
        "allowPrivilegeEscalation", false, "runAsNonRoot", true, "capabilities", "drop", "ALL",
        "seccompProfile", "type", "RuntimeDefault");
}

static void examine_webhook(const struct cluster_check *run)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods?dryRun=All", run->namespace);
    json_auto_t *pod = NULL;
    ERROR(refusal);

    kube_call_now(run->kube, KUBE_POST, path, probe_pod(), &pod, &refusal);
    if (json_at(pod, "spec.resourceClaims")) {
        report_add(run->findings, CHECK_WEBHOOK, LEVEL_OK, "it turns a pod's GPU limits into claims");
    } else if (pod) {
        report_add(run->findings, CHECK_WEBHOOK, LEVEL_PROBLEM,
                   "a pod's GPU limits are not turned into claims, so it would wait for ever");
        report_hint(run->findings, "install the chart, and see that gpucarve's controller runs");
    } else if (strstr(refusal.message, REGISTRATION_NAME ".io")) {
        report_add(run->findings, CHECK_WEBHOOK, LEVEL_PROBLEM, "new GPU pods are refused: %s",
                   refusal.message);
        report_hint(
            run->findings,
            "see that gpucarve's controller runs, and that the API server can reach its pods on port 8443");
    } else {
        report_add(run->findings, CHECK_WEBHOOK, LEVEL_SKIPPED,
                   "a dry run of a pod failed; try another namespace with -n: %s", refusal.message);
    }
}

/* Whether the list was fetched. If not, it reports the check as skipped. */
static bool has_list(const struct cluster_check *run, enum list list, const char *check)
{
    const struct error *failure = &run->lists[list].failure;

    if (failure->message)
        report_add(run->findings, check, LEVEL_SKIPPED, "%s", failure->message);
    return !failure->message;
}

/* Only the MutatingWebhookConfiguration says which resource names the webhook leaves alone. Kubernetes counts
 * a quota on those names. */
static void examine_quotas(const struct cluster_check *run)
{
    json_auto_t *registration = NULL;
    ERROR(refusal);

    if (kube_call_now(run->kube, KUBE_GET, REGISTRATION_PATH, NULL, &registration, &refusal) < 0 &&
        refusal.code != HTTP_STATUS_NOT_FOUND) {
        report_add(run->findings, CHECK_QUOTAS, LEVEL_SKIPPED, "%s", refusal.message);
        return;
    }
    check_quotas(run->findings, run->lists[LIST_QUOTAS].items, registration_pod_filter(registration));
}

static json_t *keep_daemon_pod(json_t *pod)
{
    return trim_daemon_pod(pod, chart_component_of_pod(pod));
}

static json_t *keep_daemon_workload(json_t *workload)
{
    return trim_daemon_workload(workload, chart_component_of_workload(workload));
}

/* Any tenant can give a pod the chart's labels, so only those of the release's namespace count. */
static void examine_daemons(const struct cluster_check *run, const struct snapshot *snapshot)
{
    CLEANUP_FREE char *namespace = NULL;
    ERROR(err);

    if (chart_find_namespace(run->kube, &namespace, &err) < 0 || !namespace) {
        report_add(run->findings, CHECK_DAEMONS, LEVEL_SKIPPED, "%s",
                   err.message ? err.message : "gpucarve's chart is not installed");
        return;
    }

    CLEANUP_FREE char *pods =
        kube_path("/api/v1/namespaces/%s/pods?labelSelector=" CHART_SELECTOR, namespace);
    CLEANUP_FREE char *sets =
        kube_path("/apis/apps/v1/namespaces/%s/daemonsets?labelSelector=" CHART_SELECTOR, namespace);
    struct kube_listing lists[] = {{.path = pods, .keep = keep_daemon_pod},
                                   {.path = sets, .keep = keep_daemon_workload}};

    kube_list_many(run->kube, lists, COUNT_OF(lists));
    if (lists[0].failure.message)
        report_add(run->findings, CHECK_DAEMONS, LEVEL_SKIPPED, "%s", lists[0].failure.message);
    else
        check_daemons(run->findings, snapshot, lists[1].items, lists[0].items);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        kube_listing_clear(&lists[i]);
}

static bool serves_only_device_plugins(const struct snapshot *snapshot)
{
    JSON_FOREACH(node, snapshot_card_count(snapshot) ? NULL : snapshot->objects.nodes)
        if (json_true_at(node, "ours") && json_true_at(node, "pluginCards"))
            return true;
    return false;
}

static void examine_dra(const struct cluster_check *run, const struct snapshot *snapshot, unsigned minor,
                        bool has_dra)
{
    if (serves_only_device_plugins(snapshot)) {
        report_add(run->findings, CHECK_GATES, LEVEL_OK,
                   "none is needed, since the nodes serve the device plugin API");
        return;
    }
    if (!has_dra) {
        report_add(run->findings, CHECK_GATES, LEVEL_PROBLEM,
                   "the cluster does not serve resource.k8s.io/v1, which is DRA");
        report_hint(run->findings, "use Kubernetes 1.34 or later with DynamicResourceAllocation on, or "
                                   "install the chart with api=device-plugin");
        return;
    }

    struct gates gates = probe_gates(run);

    check_gates(run->findings, minor, &gates, run->lists[LIST_PODS].items);
    examine_webhook(run);
    if (has_list(run, LIST_QUOTAS, CHECK_QUOTAS))
        examine_quotas(run);
}

static char *examine_lists(struct cluster_check *run, unsigned minor, const char *node)
{
    struct kube_listing *lists = run->lists;

    kube_list_many(run->kube, lists, LIST_COUNT);

    bool has_dra = lists[LIST_RESOURCE_SLICES].failure.code != HTTP_STATUS_NOT_FOUND;
    CLEANUP(snapshot_clear)
    struct snapshot snapshot =
        snapshot_make((struct snapshot_objects){.resource_slices = TAKE(lists[LIST_RESOURCE_SLICES].items),
                                                .claims = TAKE(lists[LIST_CLAIMS].items),
                                                .nodes = TAKE(lists[LIST_NODES].items)});

    examine_daemons(run, &snapshot);
    examine_dra(run, &snapshot, minor, has_dra);
    if (has_list(run, LIST_PODS, CHECK_VISIBLE_DEVICES))
        check_visible_devices(run->findings, lists[LIST_PODS].items);
    if (has_list(run, LIST_PODS, CHECK_NVIDIA_PLUGIN) && has_list(run, LIST_NODES, CHECK_NVIDIA_PLUGIN))
        check_nvidia_components(run->findings, &snapshot, lists[LIST_PODS].items);
    if (has_list(run, LIST_NODES, CHECK_CARDS) &&
        (!has_dra || has_list(run, LIST_RESOURCE_SLICES, CHECK_CARDS))) {
        check_cards(run->findings, &snapshot, lists[LIST_EVENTS].items);
        check_ampere_cards(run->findings, &snapshot, lists[LIST_EVENTS].items);
    }
    if (snapshot_card_count(&snapshot) && has_list(run, LIST_PODS, CHECK_STRANDED) &&
        has_list(run, LIST_CLAIMS, CHECK_STRANDED))
        check_stranded_cards(run->findings, &snapshot, lists[LIST_PODS].items);
    if (has_dra && has_list(run, LIST_NODES, CHECK_EVICTIONS))
        check_evictions(run->findings, snapshot.objects.nodes, time(NULL));
    check_runtime_versions(run->findings, &snapshot);

    JSON_FOREACH(trimmed, snapshot.objects.nodes)
        if (streq(json_string_at(trimmed, "metadata.name"), node))
            return xstrdup(json_string_at(trimmed, "runtime"));
    return NULL;
}

char *examine_cluster(report *findings, const struct cluster_options *connection, const char *namespace,
                      const char *node)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    json_auto_t *version = NULL;
    ERROR(err);

    if (cluster_client_open(connection, &client, &err) < 0 ||
        kube_call_now(client.kube, KUBE_GET, "/version", NULL, &version, &err) < 0) {
        report_add(findings, CHECK_CLUSTER, LEVEL_PROBLEM, "it cannot be reached, so it is not checked: %s",
                   err.message);
        return NULL;
    }

    const char *name = json_string_at(version, "gitVersion");
    CLEANUP(cluster_check_clear)
    struct cluster_check run = {
        .findings = findings,
        .kube = client.kube,
        .namespace = namespace ? namespace : kube_namespace(client.kube),
        .lists =
            {
                [LIST_RESOURCE_SLICES] = {.path = RESOURCE_SLICES_PATH, .keep = trim_resource_slice},
                [LIST_NODES] = {.path = "/api/v1/nodes", .keep = trim_node_for_doctor},
                [LIST_CLAIMS] = {.path = "/apis/resource.k8s.io/v1/resourceclaims", .keep = trim_claim},
                [LIST_PODS] = {.path = "/api/v1/pods", .keep = trim_pod_for_doctor},
                [LIST_QUOTAS] = {.path = "/api/v1/resourcequotas", .keep = trim_budget},
                [LIST_EVENTS] = {.path = "/api/v1/events?fieldSelector=involvedObject.kind=Node,type=Warning",
                                 .keep = trim_node_event},
            },
    };

    report_add(findings, CHECK_CLUSTER, LEVEL_OK, "Kubernetes %s at %s",
               name ? name : "of an unknown version", kube_server(client.kube));
    return examine_lists(&run, kube_minor_version(version), node);
}
