#include "core/planner/objects.h"

#include "core/admission/claim_template.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

/* Far above any node. It keeps sums over a cluster from overflowing, whatever a pod asks for. */
#define AMOUNT_MAX 1e14

static struct host_amounts read_amounts(const json_t *resources)
{
    return (struct host_amounts){{
        [HOST_CPU] =
            (int64_t)MIN(resource_amount(json_object_get(resources, "cpu")) * 1000 + 0.5, AMOUNT_MAX),
        [HOST_MEMORY] = (int64_t)MIN(resource_amount(json_object_get(resources, "memory")), AMOUNT_MAX),
    }};
}

static bool belongs_to_its_node(const json_t *pod)
{
    JSON_FOREACH(owner, json_at(pod, "metadata.ownerReferences"))
        if (streq(json_string_at(owner, "kind"), "DaemonSet") || streq(json_string_at(owner, "kind"), "Node"))
            return true;
    return false;
}

/* The scopes of a ResourceQuota that the pod is in, as labels. */
static json_t *scopes_of(const json_t *pod)
{
    return json_build(
        "{s:s,s:s,s:O*}", json_at(pod, "spec.activeDeadlineSeconds") ? "Terminating" : "NotTerminating", "",
        streq(json_string_at(pod, "status.qosClass"), "BestEffort") ? "BestEffort" : "NotBestEffort", "",
        "PriorityClass", json_at(pod, "spec.priorityClassName"));
}

static json_t *needs_of(const json_t *pod)
{
    json_auto_t *resources = pod_resources(json_at(pod, "spec"));
    struct host_amounts host = read_amounts(resources);
    bool managed = json_object_get(json_at(pod, "metadata.labels"), KEY_MANAGED);

    json_object_del(resources, "cpu");
    json_object_del(resources, "memory");
    json_object_del(resources, "pods");
    return json_build("{s:I,s:I,s:O*,s:s*,s:b,s:b,s:b,s:O*,s:o,s:b}", "cpu", (json_int_t)host.of[HOST_CPU],
                      "memory", (json_int_t)host.of[HOST_MEMORY], "other",
                      json_object_size(resources) ? resources : NULL, "request",
                      managed ? pod_request_text(pod) : NULL, "gpu",
                      json_at(pod, "spec.resourceClaims") || pod_gpu_limit(pod), "managed", managed, "daemon",
                      belongs_to_its_node(pod), "excludes",
                      json_at(pod, "spec.affinity.podAntiAffinity." AFFINITY_REQUIRED), "scopes",
                      scopes_of(pod), "mapped", json_at(pod, "status.extendedResourceClaimStatus") != NULL);
}

json_t *planner_trim_pod(json_t *pod)
{
    json_t *labels = json_at(pod, "metadata.labels");

    return json_build("{s:o,s:O*,s:o,s:o*}", "metadata", trim_metadata(pod), "node",
                      json_at(pod, "spec.nodeName"), "needs", block_of(needs_of(pod)), "labels",
                      labels ? block_of(json_incref(labels)) : NULL);
}

json_t *planner_trim_unbound_pod(json_t *pod)
{
    const json_t *spec = json_at(pod, "spec");
    json_auto_t *affinity = json_deep_copy(json_at(spec, "affinity"));

    /* That preference is the planner's own, and must not sway its next plan. */
    if (pod_planned_node(pod))
        json_object_del(json_at(affinity, "nodeAffinity"), AFFINITY_PREFERRED);
    return json_build(
        "{s:I,s:O*,s:s*,s:{s:O*,s:O*,s:O*,s:O*}}", "priority", json_integer_at(spec, "priority"), "created",
        json_at(pod, "metadata.creationTimestamp"), "placement", object_annotation(pod, KEY_PLACEMENT),
        "spec", "nodeSelector", json_at(spec, "nodeSelector"), "affinity", affinity, "tolerations",
        json_at(spec, "tolerations"), "topologySpreadConstraints",
        json_at(spec, "topologySpreadConstraints"));
}

json_t *planner_trim_node(json_t *node)
{
    json_t *trimmed = trim_node_for_placement(node), *allocatable = json_at(node, "status.allocatable");

    if (allocatable)
        json_object_set_new(trimmed, "allocatable", block_of(json_incref(allocatable)));
    return trimmed;
}

json_t *pod_needs(const json_t *trimmed_pod)
{
    return json_array_get(json_object_get(trimmed_pod, "needs"), 1);
}

json_t *pod_labels(const json_t *trimmed_pod)
{
    return json_array_get(json_object_get(trimmed_pod, "labels"), 1);
}

json_t *node_allocatable(const json_t *trimmed_node)
{
    return json_array_get(json_object_get(trimmed_node, "allocatable"), 1);
}

struct host_amounts pod_host_amounts(const json_t *trimmed_pod)
{
    const json_t *needs = pod_needs(trimmed_pod);

    return (struct host_amounts){
        {[HOST_CPU] = json_integer_at(needs, "cpu"), [HOST_MEMORY] = json_integer_at(needs, "memory")}};
}

struct host_amounts node_host_amounts(const json_t *trimmed_node)
{
    return read_amounts(node_allocatable(trimmed_node));
}

bool host_amounts_fit(const struct host_amounts *wanted, const struct host_amounts *free)
{
    for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
        if (wanted->of[r] && wanted->of[r] > free->of[r])
            return false;
    return true;
}

void host_amounts_add(struct host_amounts *sum, const struct host_amounts *part, int times)
{
    for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
        sum->of[r] += times * part->of[r];
}
