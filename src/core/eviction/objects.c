#include "core/eviction/objects.h"

#include "base/time_text.h"
#include "core/admission/pod_edit.h"
#include "core/api/plan.h"
#include "core/api/pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/planner/objects.h"

#include <ctype.h>

#define KARPENTER_MARK "karpenter.sh/do-not-disrupt"
#define AUTOSCALER_MARK "cluster-autoscaler.kubernetes.io/safe-to-evict"
#define DESCHEDULER_MARK "descheduler.alpha.kubernetes.io/prefer-no-eviction"

static json_t *flag(bool value)
{
    return value ? json_true() : NULL;
}

static const json_t *controller_of(const json_t *object)
{
    JSON_FOREACH(owner, json_at(object, "metadata.ownerReferences"))
        if (json_true_at(owner, "controller"))
            return owner;
    return NULL;
}

static bool has_other_scheduler(const json_t *pod)
{
    const char *scheduler = json_string_at(pod, "spec.schedulerName");

    return scheduler && !streq(scheduler, "default-scheduler");
}

/* A value of Karpenter's mark that cannot be read forbids a move for ever. */
static json_t *prohibition_of(const json_t *pod)
{
    const char *karpenter = object_annotation(pod, KARPENTER_MARK);
    int64_t seconds;

    if (streq(object_annotation(pod, AUTOSCALER_MARK), "false"))
        return json_build("{s:s}", "forbiddenBy", AUTOSCALER_MARK);
    if (object_annotation(pod, DESCHEDULER_MARK))
        return json_build("{s:s}", "forbiddenBy", DESCHEDULER_MARK);
    if (!karpenter || streq(karpenter, "false"))
        return json_object();
    return json_build("{s:s,s:o*}", "forbiddenBy", KARPENTER_MARK, "forbiddenFor",
                      duration_from_text(karpenter, &seconds) ? json_integer(seconds) : NULL);
}

/* Cluster Autoscaler's rule. */
static bool has_local_storage(const json_t *pod)
{
    JSON_FOREACH(volume, json_at(pod, "spec.volumes"))
        if (json_at(volume, "hostPath") ||
            (json_at(volume, "emptyDir") && !streq(json_string_at(volume, "emptyDir.medium"), "Memory")))
            return !streq(object_annotation(pod, AUTOSCALER_MARK), "true");
    return false;
}

static json_t *host_ports_of(const json_t *pod)
{
    json_auto_t *containers = pod_containers(pod), *ports = json_array();

    JSON_FOREACH(container, containers)
        JSON_FOREACH(port, json_at(container, "ports"))
            if (json_integer_at(port, "hostPort"))
                json_array_append(ports, json_at(port, "hostPort"));
    return json_array_size(ports) ? TAKE(ports) : NULL;
}

static bool has_persistent_volume(const json_t *pod)
{
    JSON_FOREACH(volume, json_at(pod, "spec.volumes"))
        if (json_at(volume, "persistentVolumeClaim") || json_at(volume, "ephemeral"))
            return true;
    return false;
}

static json_t *traits_of(json_t *pod)
{
    json_t *traits = json_build("{s:I,s:o*}", "priority", json_integer_at(pod, "spec.priority"),
                                "otherScheduler", flag(has_other_scheduler(pod)));

    if (!json_at(pod, "spec.resourceClaims") && !json_at(pod, "status.extendedResourceClaimStatus"))
        return traits;

    json_t *rules = planner_trim_unbound_pod(pod), *ports = host_ports_of(pod);
    const char *unjudged = has_persistent_volume(pod) ? "volumes" : ports ? "host ports" : NULL;

    json_object_del(rules, "created");
    json_object_set_new(traits, "hostPorts", ports);
    json_object_update_new(traits, prohibition_of(pod));
    json_object_update_new(
        traits, json_build("{s:O*,s:o*,s:o*,s:o*,s:s*,s:o}", "controller", json_at(controller_of(pod), "uid"),
                           "controllerKind", json_printable(json_string_at(controller_of(pod), "kind")),
                           "movable", json_printable(object_annotation(pod, KEY_MOVABLE)), "localStorage",
                           flag(has_local_storage(pod)), "unjudged", unjudged, "rules", rules));
    return traits;
}

static json_t *claim_keys(const json_t *pod)
{
    json_t *keys = json_object();

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims")) {
        const char *own = json_string_at(reference, "name"),
                   *name = json_string_at(reference, "resourceClaimName");

        JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
            if (streq(json_string_at(status, "name"), own))
                name = json_string_at(status, "resourceClaimName");
        json_object_set_new(keys, own,
                            name ? json_sprintf("%s/%s", json_string_at(pod, "metadata.namespace"), name)
                                 : json_null());
    }
    return keys;
}

/* The number in a message such as "0/5 nodes are available: 2 cannot allocate all claims, 3 ...". */
static json_int_t nodes_lacking_devices(const char *message)
{
    const char *digits = message ? strstr(message, " cannot allocate all claims") : NULL;

    while (digits && digits > message && isdigit((unsigned char)digits[-1]))
        digits--;
    return digits && isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) : 0;
}

static json_t *unscheduled_part(const json_t *pod)
{
    const json_t *condition = object_condition(pod, "PodScheduled");
    json_t *nominated = json_at(pod, "status.nominatedNodeName"),
           *gates = json_at(pod, "spec.schedulingGates");

    return json_build("{s:o,s:O*,s:O*,s:o*,s:o*,s:I}", "claims", claim_keys(pod), "nominated",
                      json_string_length(nominated) ? nominated : NULL, "gates",
                      json_array_size(gates) ? gates : NULL, "refused",
                      flag(streq(json_string_at(condition, "reason"), "Unschedulable")), "neverPreempts",
                      flag(streq(json_string_at(pod, "spec.preemptionPolicy"), "Never")), "lackDevices",
                      nodes_lacking_devices(json_string_at(condition, "message")));
}

json_t *eviction_trim_pod(json_t *pod)
{
    const json_t *target = object_condition(pod, "DisruptionTarget");
    const char *deleted = json_string_at(pod, "metadata.deletionTimestamp"),
               *moved = object_annotation(pod, KEY_MOVED);
    bool unscheduled =
        !deleted && !json_string_at(pod, "spec.nodeName") && json_at(pod, "spec.resourceClaims");
    bool is_in_set = streq(json_string_at(controller_of(pod), "kind"), "StatefulSet");
    bool is_ready = streq(json_string_at(object_condition(pod, "Ready"), "status"), "True");
    bool is_pending = streq(json_string_at(pod, "status.phase"), "Pending");
    bool has_written_claims = false;

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims")) {
        has_written_claims |= !after_prefix(json_string_at(reference, "name"), CLAIM_PREFIX);
        is_in_set |= streq(json_string_at(reference, "name"), CLAIM_PREFIX "group");
    }
    return json_build("{s:o*,s:o*,s:o*,s:O*,s:I,s:o,s:o*,s:o*,s:o*,s:o*}", "unready",
                      flag(is_in_set && !is_ready), "pending", flag(is_in_set && is_pending), "writtenClaims",
                      flag(has_written_claims), "uid", json_at(pod, "metadata.uid"), "createdAt",
                      (json_int_t)timestamp_seconds(json_string_at(pod, "metadata.creationTimestamp")),
                      "traits", block_of(traits_of(pod)), "preempted",
                      flag(streq(json_string_at(target, "status"), "True") &&
                           streq(json_string_at(target, "reason"), REASON_PREEMPTED)),
                      "moved", flag(moved && streq(moved, json_string_at(pod, "metadata.uid"))), "leavingBy",
                      deleted ? json_integer(timestamp_seconds(deleted)) : NULL, "unscheduled",
                      unscheduled ? unscheduled_part(pod) : NULL);
}

json_t *eviction_trim_pod_lacking_host_room(json_t *pod)
{
    const char *message = json_string_at(object_condition(pod, "PodScheduled"), "message");

    if (!message || !strstr(message, " Insufficient ") || json_at(pod, "spec.nodeName") || pod_has_ended(pod))
        return NULL;

    json_t *kept = planner_trim_unbound_pod(pod);

    json_object_update_new(kept, planner_trim_pod(pod));
    return kept;
}

const char *stateful_set_of(const json_t *trimmed_pod)
{
    const json_t *traits = pod_traits(trimmed_pod);

    return streq(json_string_at(traits, "controllerKind"), "StatefulSet")
               ? json_string_at(traits, "controller")
               : NULL;
}

json_t *pod_traits(const json_t *trimmed_pod)
{
    return json_array_get(json_object_get(trimmed_pod, "traits"), 1);
}

json_t *eviction_trim_claim(json_t *claim)
{
    json_t *consumers = json_at(claim, "status.reservedFor");
    json_auto_t *uids = json_array();
    bool is_protected = false;

    JSON_FOREACH(finalizer, json_at(claim, "metadata.finalizers"))
        is_protected |= streq(json_string_value(finalizer), CLAIM_FINALIZER);
    if (!json_at(claim, "status.allocation"))
        return json_build("{s:o,s:o*,s:O*}", "wanted",
                          block_of(json_build("O?", json_at(claim, "spec.devices"))), "protected",
                          flag(is_protected), "order",
                          json_object_get(json_at(claim, "metadata.labels"), KEY_SHARE_ORDER));
    JSON_FOREACH(consumer, consumers)
        if (!json_at(consumer, "apiGroup") && streq(json_string_at(consumer, "resource"), "pods"))
            json_array_append(uids, json_at(consumer, "uid"));
    return json_build("{s:O,s:o*,s:o*}", "uids", uids, "pinned",
                      flag(!json_array_size(uids) || json_array_size(uids) < json_array_size(consumers)),
                      "shared", flag(!streq(json_string_at(controller_of(claim), "kind"), "Pod")));
}

/* The Eviction API refuses while a budget's status is out of date. */
json_t *trim_disruption_budget(json_t *budget)
{
    bool is_current = json_integer_at(budget, "status.observedGeneration") >=
                      json_integer_at(budget, "metadata.generation");
    bool frees_unready = json_integer_at(budget, "status.currentHealthy") >=
                             json_integer_at(budget, "status.desiredHealthy") ||
                         streq(json_string_at(budget, "spec.unhealthyPodEvictionPolicy"), "AlwaysAllow");

    if (!json_at(budget, "spec.selector"))
        return NULL;
    return json_build("{s:o,s:b,s:O,s:I}", "metadata", trim_metadata(budget), "freesUnready", frees_unready,
                      "selector", json_at(budget, "spec.selector"), "allowed",
                      is_current ? json_integer_at(budget, "status.disruptionsAllowed") : 0);
}
