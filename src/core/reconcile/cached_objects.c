#include "core/reconcile/cached_objects.h"

#include "core/admission/claim_template.h"
#include "core/admission/pod_edit.h"
#include "core/api/plan.h"
#include "core/api/pod.h"
#include "core/api/reservation.h"
#include "core/budget/charge.h"
#include "core/cluster/placeholder_count.h"
#include "core/cluster/placeholder_pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/fabric/resource_slices.h"
#include "core/fabric/state_machine.h"
#include "core/planner/objects.h"
#include "core/policy/labels.h"
#include "core/reconcile/groups.h"
#include "core/request/resource_names.h"

json_t *objects_by_key(json_t *objects)
{
    json_t *by_key = json_object();

    JSON_FOREACH(object, objects) {
        const char *namespace = json_string_at(object, "metadata.namespace");
        CLEANUP_FREE char *key = xasprintf("%s%s%s", namespace ? namespace : "", namespace ? "/" : "",
                                           json_string_at(object, "metadata.name"));

        json_object_set(by_key, key, object);
    }
    return by_key;
}

struct eviction_view cached_objects_view(const struct cached_objects *objects, struct eviction_policy policy,
                                         int64_t now_s, bool flat)
{
    return (struct eviction_view){.pods = objects->of[KIND_POD],
                                  .claims = objects->of[KIND_CLAIM],
                                  .nodes = objects->of[KIND_NODE],
                                  .namespaces = objects->of[KIND_NAMESPACE],
                                  .quotas = objects->of[KIND_QUOTA],
                                  .policy = policy,
                                  .now_s = now_s,
                                  .flat = flat};
}

/* An object with the metadata that a write needs. */
static json_t *writable(const json_t *object)
{
    const json_t *metadata = json_at(object, "metadata");

    return json_build("{s:{s:O*,s:O*,s:O*}}", "metadata", "name", json_at(metadata, "name"), "namespace",
                      json_at(metadata, "namespace"), "resourceVersion",
                      json_at(metadata, "resourceVersion"));
}

/* A false flag is left out, since every member of every pod costs memory. */
static void set_flag(json_t *object, const char *key, bool value)
{
    if (value)
        json_object_set_new(object, key, json_true());
}

static json_t *label_of(const json_t *object, const char *key)
{
    return json_object_get(json_at(object, "metadata.labels"), key);
}

static bool is_being_deleted(const json_t *object)
{
    return json_string_at(object, "metadata.deletionTimestamp");
}

static bool lacks_claim(const json_t *pod, const json_t *reference)
{
    JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
        if (streq(json_string_at(status, "name"), json_string_at(reference, "name")))
            return false;
    return json_at(reference, "resourceClaimTemplateName");
}

static json_t *unbound_part(const json_t *pod, json_t *references)
{
    json_t *unbound =
        json_build("{s:s*,s:O,s:O*}", "request", pod_request_text(pod), "references", references, "gates",
                   pod_has_gate(pod, GROUP_GATE) ? json_at(pod, "spec.schedulingGates") : NULL);

    JSON_FOREACH(reference, references)
        set_flag(unbound, "lacksClaim", lacks_claim(pod, reference));
    set_flag(unbound, "woken", streq(object_annotation(pod, KEY_WOKEN), json_string_at(pod, "metadata.uid")));
    return unbound;
}

json_t *cached_managed_pod(json_t *pod)
{
    if (pod_has_ended(pod) || !streq(json_string_value(label_of(pod, KEY_MANAGED)), "true"))
        return NULL;

    const char *namespace = json_string_at(pod, "metadata.namespace");
    json_auto_t *references = json_array();
    json_t *kept = writable(pod),
           *uses = pod_request_text(pod) ? json_ensure(kept, "uses", json_array()) : NULL;
    bool is_member = false;

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims")) {
        const char *name = claim_template_named_by(reference);

        if (!name)
            continue;
        json_array_append(references, reference);
        json_array_append_new(uses, json_sprintf("%s/%s", namespace ? namespace : "", name));
        is_member |= claim_template_group(name) != NULL;
    }
    if (is_member) {
        CLEANUP_FREE char *terms = claim_template_terms_wanted(pod_request_text(pod));

        json_object_set_new(kept, "terms", json_string(terms));
        json_object_set(kept, "created", json_at(pod, "metadata.creationTimestamp"));
    }
    if (json_string_at(pod, "spec.nodeName") || is_being_deleted(pod)) {
        json_object_set(kept, "node", json_at(pod, "spec.nodeName"));
        json_object_del(json_at(kept, "metadata"), "resourceVersion");
    } else {
        json_object_set(kept, "uid", json_at(pod, "metadata.uid"));
        json_object_set_new(kept, "unbound", unbound_part(pod, references));
    }
    return kept;
}

/* Whether the annotation describes each of the claims that the planner is to make. */
static bool has_whole_request(const json_t *pod)
{
    CLEANUP(pod_request_clear) struct pod_request request = {0};
    bool whole;
    ERROR(ignored);

    whole = !pod_request_text(pod) || pod_request_parse(pod_request_text(pod), &request, &ignored) == 0;
    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        whole &=
            !own_claim_named_by(reference) || pod_request_owner(&request, json_string_at(reference, "name"));
    return whole;
}

static json_t *planning_part(const json_t *pod)
{
    const json_t *condition = object_condition(pod, "PodScheduled");
    const char *nominated = json_string_at(pod, "status.nominatedNodeName"),
               *message = json_string_at(condition, "message");
    bool gated = pod_has_gate(pod, PLANNER_GATE);
    json_t *planning = json_build("{s:s*,s:s*}", "nominated", nominated && *nominated ? nominated : NULL,
                                  "firstNode", pod_planned_node(pod));

    set_flag(planning, "gated", gated);
    set_flag(planning, "otherGates", json_array_size(json_at(pod, "spec.schedulingGates")) > gated);
    set_flag(planning, "damaged", !has_whole_request(pod));
    set_flag(planning, "unschedulable", streq(json_string_at(condition, "reason"), "Unschedulable"));
    set_flag(planning, "preempting", message && strstr(message, "terminating pod on the nominated node"));
    set_flag(planning, "neverPreempts", streq(json_string_at(pod, "spec.preemptionPolicy"), "Never"));
    return planning;
}

static void add_planner_members(json_t *kept, json_t *pod)
{
    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        if (own_claim_named_by(reference))
            json_object_set_new(json_ensure(kept, "ownClaims", json_object()),
                                json_string_at(reference, "name"),
                                json_sprintf("%s/%s", json_string_at(pod, "metadata.namespace"),
                                             own_claim_named_by(reference)));
    if (!json_at(kept, "unbound") || !(json_at(kept, "ownClaims") || pod_has_gate(pod, PLANNER_GATE) ||
                                       json_string_at(pod, "status.nominatedNodeName")))
        return;
    json_object_set_new(kept, "planning", planning_part(pod));
}

static json_t *cached_placeholder(json_t *pod)
{
    json_t *kept = writable(pod);

    json_object_set(kept, "placeholder", label_of(pod, PLACEHOLDER_LABEL));
    json_object_set(kept, "node", json_at(pod, "spec.nodeName"));
    set_flag(kept, "ended", pod_has_ended(pod));
    set_flag(kept, "leaving", is_being_deleted(pod));
    return kept;
}

static json_t *trim_pod(json_t *pod)
{
    json_t *kept = cached_managed_pod(pod);
    bool is_bound = json_string_at(pod, "spec.nodeName");

    if (!kept && label_of(pod, PLACEHOLDER_LABEL))
        return cached_placeholder(pod);
    if (pod_has_ended(pod) || !(kept || is_bound || json_at(pod, "spec.resourceClaims")))
        return NULL;
    if (kept) {
        add_planner_members(kept, pod);
        json_object_update_missing_new(kept, placeholder_trim_pod(pod));
    } else {
        kept = is_bound ? json_object() : writable(pod);
    }
    json_object_update_missing_new(kept, planner_trim_pod(pod));
    json_object_update_missing_new(kept, eviction_trim_pod(pod));
    set_flag(kept, "budgetGate", json_at(kept, "unscheduled") && pod_has_gate(pod, BUDGET_GATE));
    if (!is_bound)
        json_object_update_new(kept, planner_trim_unbound_pod(pod));
    return kept;
}

json_t *cached_pod(json_t *pod)
{
    json_t *kept = trim_pod(pod), *lacking = eviction_trim_pod_lacking_host_room(pod);

    if (lacking && !kept)
        kept = writable(pod);
    if (lacking)
        json_object_set_new(kept, "lacksHostRoom", lacking);
    return kept;
}

static void add_reservation(json_t *kept, json_t *node)
{
    json_t *taints = json_at(node, "spec.taints");
    json_auto_t *others = taints_without(taints, RESERVED_TAINT);

    json_object_set_new(kept, "evictionPlans", eviction_plans_of_node(node));
    json_object_set_new(kept, "reserved", annotation_object(object_annotation(node, KEY_RESERVED)));
    if (json_array_size(others) == json_array_size(taints))
        return;
    json_object_set(kept, "taints", others);
    set_flag(kept, "reservedTaint", true);
}

json_t *cached_node(json_t *node)
{
    json_t *kept = fabric_node_trim(node), *amount;
    bool started = object_annotation(node, LABELS_ANNOTATION);
    const char *name;

    json_object_update_missing_new(kept, planner_trim_node(node));
    json_object_foreach(json_at(node, "status.capacity"), name, amount)
        if (resource_kind(name) != RESOURCE_FOREIGN && !amount_is_zero(json_string_value(amount)))
            json_array_append_new(json_ensure(kept, "serves", json_array()), json_string(name));
    JSON_FOREACH(taint, json_at(node, "spec.taints"))
        started &= !streq(json_string_at(taint, "key"), STARTUP_TAINT);
    set_flag(kept, "started", started);
    add_reservation(kept, node);
    return kept;
}

json_t *cached_namespace(json_t *namespace)
{
    return json_build("{s:o,s:O*,s:o*}", "metadata", trim_metadata(namespace), "labels",
                      json_at(namespace, "metadata.labels"), "movable",
                      json_printable(object_annotation(namespace, KEY_MOVABLE)));
}

static json_t *name_in_pod(const json_t *claim)
{
    const char *name = json_string_at(claim, "metadata.name");
    const char *generated = object_annotation(claim, "resource.kubernetes.io/pod-claim-name");

    if (is_own_claim(name))
        return json_sprintf(CLAIM_PREFIX "%s", strrchr(name, '-') + 1);
    if (name && claim_template_group(name))
        return json_string(CLAIM_PREFIX "group");
    return after_prefix(generated, CLAIM_PREFIX) ? json_printable(generated) : NULL;
}

json_t *cached_claim(json_t *claim)
{
    const char *name = json_string_at(claim, "metadata.name");
    bool is_of_group = name && claim_template_group(name) && claim_template_terms(claim) &&
                       streq(json_string_value(label_of(claim, KEY_MANAGED)), "true");
    json_auto_t *kept = fabric_claim_trim(claim);
    json_auto_t *allocation = trim_claim(claim);

    json_object_set(kept, "held", json_at(allocation, "devices"));
    if (is_of_group) {
        json_object_set_new(kept, "groupTerms", json_string(claim_template_terms(claim)));
        set_flag(kept, "marked", object_annotation(claim, KEY_UNUSED));
        set_flag(kept, "reserved", json_array_size(json_at(claim, "status.reservedFor")));
    } else if (!allocation && is_own_claim(name)) {
        json_object_set_new(kept, "plan", claim_plan(claim));
    }
    set_flag(kept, "leaving", is_being_deleted(claim));
    if (json_at(claim, "status.allocation") && !allocation)
        return TAKE(kept);
    json_object_update_missing_new(kept, eviction_trim_claim(claim));
    json_object_set_new(kept, "approval", annotation_object(object_annotation(claim, KEY_APPROVAL)));
    json_object_set_new(kept, "nameInPod", name_in_pod(claim));
    return TAKE(kept);
}

json_t *cached_template(json_t *template)
{
    json_t *kept = writable(template);

    set_flag(kept, "leaving", is_being_deleted(template));
    return kept;
}

json_t *cached_resource_slice(json_t *resource_slice)
{
    json_t *kept = trim_resource_slice(resource_slice);

    JSON_FOREACH(device, kept ? json_at(resource_slice, "spec.devices") : NULL)
        if (json_at(device, "attributes.order"))
            json_array_append(json_ensure(kept, "exact", json_array()), json_at(device, "name"));
    if (kept && label_of(resource_slice, FABRIC_LABEL)) {
        json_object_update_new(kept, writable(resource_slice));
        json_object_set_new(kept, "fabric",
                            json_build("{s:s?,s:O}", "digest",
                                       object_annotation(resource_slice, FABRIC_DIGEST_ANNOTATION), "pool",
                                       json_at(resource_slice, "spec.pool")));
    }
    return kept;
}
