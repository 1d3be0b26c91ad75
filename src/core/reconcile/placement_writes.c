#include "core/reconcile/placement_writes.h"

#include "core/admission/pod_edit.h"
#include "core/api/plan.h"
#include "core/api/pod.h"
#include "core/offer/exact_share.h"
#include "core/reconcile/running_plans.h"

/* How long a pod waits for its node to publish an exact share. After that, its claim falls back to a standing
 * one. */
#define PUBLICATION_WAIT_MS 5000
/* How long an unschedulable pod keeps a nomination that the scheduler will not take back. */
#define NOMINATION_KEPT_MS 10000

void placement_writes_clear(struct placement_writes *writes)
{
    json_decref(TAKE(writes->published));
}

bool claims_were_refused(const struct placement_writes *writes, const struct pending_pod *pod)
{
    const char *name;
    json_t *key;

    if (!pod->lacks_claims || !json_object_size(writes->failed))
        return false;
    json_object_foreach(json_at(pod->object, "ownClaims"), name, key) {
        json_auto_t *claim =
            json_build("{s:{s:O,s:s}}", "metadata", "namespace", json_at(pod->object, "metadata.namespace"),
                       "name", strchr(json_string_value(key), '/') + 1);

        if (!json_object_get(writes->objects->of[KIND_CLAIM], json_string_value(key)) &&
            write_has_failed(writes->failed, WRITE_CREATE, KIND_CLAIM, claim))
            return true;
    }
    return false;
}

static bool are_same_plans(const json_t *a, const json_t *b)
{
    return streq(json_string_at(a, "node"), json_string_at(b, "node")) &&
           json_integer_at(a, "plans") == json_integer_at(b, "plans") &&
           (!json_at(a, "devices") || json_equal(json_at(a, "devices"), json_at(b, "devices")));
}

/* A claim cannot change, so one with another plan is deleted and made again. The deletion fails if the
 * scheduler has touched it meanwhile. Returns whether all are as decided. */
static bool write_claims(struct placement_writes *writes, const struct pending_pod *pod)
{
    bool done = true;

    JSON_FOREACH(wanted, json_at(pod->decision, "claims")) {
        CLEANUP_FREE char *key = xasprintf("%s/%s", json_string_at(wanted, "metadata.namespace"),
                                           json_string_at(wanted, "metadata.name"));
        json_t *stored = json_object_get(writes->objects->of[KIND_CLAIM], key);
        json_auto_t *plan = stored ? claim_plan(wanted) : NULL;

        if (!stored)
            actions_write(writes->out, WRITE_CREATE, KIND_CLAIM, wanted, NULL)->waiting_pods =
                json_build("[O]", pod->object);
        else if (writes->may_plan && json_at(stored, "plan") &&
                 !are_same_plans(plan, json_at(stored, "plan")))
            actions_write(writes->out, WRITE_DELETE, KIND_CLAIM, stored, NULL);
        else
            continue;
        done = false;
    }
    return done;
}

/* Autoscalers add no node for a nominated pod, and the scheduler does not always take back the nomination of
 * a pod that it has refused. One that it has made itself, to preempt, is left alone. */
static bool has_dead_nomination(struct placement_writes *writes, const struct pending_pod *pod,
                                const char *nominated)
{
    const json_t *planning = json_at(pod->object, "planning");
    json_t *refused = json_at(pod->plan, "refused");
    const char *planned = has_own_claims(pod)
                              ? json_string_value(json_array_get(refused, json_array_size(refused) - 1))
                              : json_string_at(planning, "firstNode");

    if (!json_true_at(planning, "unschedulable") || json_true_at(planning, "preempting") ||
        !(streq(nominated, planned) || json_true_at(planning, "neverPreempts")))
        return false;
    return has_own_claims(pod)
               ? !pending_pod_node(pod)
               : timeline_has_lasted(writes->timeline, "nominated in vain", pod->uid, NOMINATION_KEPT_MS);
}

/* Returns whether the nomination is as it should be, or cannot be set. */
static bool write_nomination(struct placement_writes *writes, const struct pending_pod *pod, const char *node)
{
    const char *nominated = json_string_at(pod->object, "planning.nominated");

    /* Once the gate is gone, the scheduler also writes this field, so only a new decision changes it. */
    if (!pod->gated && nominated && has_dead_nomination(writes, pod, nominated))
        node = NULL;
    else if (!pod->gated && !(pod->decision && node))
        return true;
    if (streq(node, nominated) || write_has_failed(writes->failed, WRITE_PATCH_STATUS, KIND_POD, pod->object))
        return true;
    actions_write(writes->out, WRITE_PATCH_STATUS, KIND_POD, pod->object,
                  json_build("{s:{s:s?}}", "status", "nominatedNodeName", node));
    return false;
}

static bool is_published(struct placement_writes *writes, const char *device)
{
    const char *key;
    json_t *resource_slice;

    if (!writes->published) {
        writes->published = json_object();
        json_object_foreach(writes->objects->of[KIND_RESOURCE_SLICE], key, resource_slice)
            JSON_FOREACH(name, json_object_get(resource_slice, "exact"))
                json_object_set_new(writes->published, json_string_value(name), json_true());
    }
    return json_object_get(writes->published, device);
}

static bool waits_for_shares(struct placement_writes *writes, const struct pending_pod *pod)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod->object, "ownClaims"), name, key)
        JSON_FOREACH(device, json_at(json_object_get(writes->objects->of[KIND_CLAIM], json_string_value(key)),
                                     "plan.devices"))
            if (is_exact_share_name(json_string_value(device)) &&
                !is_published(writes, json_string_value(device)))
                return !timeline_has_lasted(writes->timeline, "waits for a share", pod->uid,
                                            PUBLICATION_WAIT_MS);
    return false;
}

static void tell_reason(struct placement_writes *writes, const struct pending_pod *pod, const char *node)
{
    const char *reason = json_string_at(pod->decision ? pod->decision : pod->plan, "reason");

    if (reason)
        VEC_PUSH(&writes->out->events, {pod->object, node ? "Planned" : "NotPlanned", xstrdup(reason), true});
}

/* The affinity keeps the plan if the scheduler ignores the nomination. A pod's own list is left as it is,
 * since its manifest could not be applied again otherwise. */
static void lift_gate(struct placement_writes *writes, const struct pending_pod *pod, const char *node)
{
    json_t *spec = json_build("{s:n}", "schedulingGates");

    if (node && !json_at(pod->object, "spec.affinity.nodeAffinity." AFFINITY_PREFERRED))
        json_object_set_new(
            spec, "affinity",
            json_build("{s:{s:o}}", "nodeAffinity", AFFINITY_PREFERRED, affinity_for_planned_node(node)));
    tell_reason(writes, pod, node);
    actions_write(writes->out, WRITE_PATCH, KIND_POD, pod->object, json_build("{s:o}", "spec", spec));
}

/* A pod that is over its budget keeps no room. Without its claims, the scheduler does not look at it. */
static void withdraw(struct placement_writes *writes, const struct pending_pod *pod)
{
    const char *name;
    json_t *key;

    json_object_foreach(pod->allocated ? NULL : json_at(pod->object, "ownClaims"), name, key) {
        json_t *claim = json_object_get(writes->objects->of[KIND_CLAIM], json_string_value(key));

        if (json_at(claim, "wanted") && !json_true_at(claim, "leaving"))
            actions_write(writes->out, WRITE_DELETE, KIND_CLAIM, claim, NULL);
    }
    if (json_at(pod->object, "planning.nominated") && !pod->has_room)
        actions_write(writes->out, WRITE_PATCH_STATUS, KIND_POD, pod->object,
                      json_build("{s:{s:n}}", "status", "nominatedNodeName"));
}

/* The gate stays until the pod has its room, or the scheduler could give it another. */
static void write_for_room(struct placement_writes *writes, struct pending_pod *pod)
{
    if (pod->decision && write_claims(writes, pod))
        json_decref(TAKE(pod->decision));
    if (pod->gated && pod_has_devices(writes->objects, pod->object))
        actions_write(writes->out, WRITE_PATCH, KIND_POD, pod->object,
                      json_build("{s:{s:n}}", "spec", "schedulingGates"));
}

void placement_write(struct placement_writes *writes, struct pending_pod *pod)
{
    if (json_true_at(pod->budget, "over")) {
        withdraw(writes, pod);
        return;
    }
    if (pod->has_room && writes->may_plan) {
        write_for_room(writes, pod);
        return;
    }

    const char *node = pending_pod_node(pod);
    bool decided = pod->decision || (has_own_claims(pod) ? !pod->lacks_claims : node != NULL);
    bool has_claims = pod->decision ? write_claims(writes, pod) : !pod->lacks_claims;
    bool nominated =
        !writes->may_plan || write_nomination(writes, pod, claims_were_refused(writes, pod) ? NULL : node);

    /* The general claim of a pod that has no place could take the room of one that is ahead of it. */
    if (pod->gated && decided && (!pod->budget || json_true_at(pod->budget, "approved")) && has_claims &&
        nominated && !waits_for_shares(writes, pod) && (node || !writes->placed_pod_is_gated))
        lift_gate(writes, pod, node);
    writes->placed_pod_is_gated |= pod->gated && node &&
                                   (!pod->budget || !json_at(pod->object, "writtenClaims")) &&
                                   !claims_were_refused(writes, pod) &&
                                   !write_has_failed(writes->failed, WRITE_PATCH, KIND_POD, pod->object);
    if (!pod->gated && pod->decision && !has_claims && node)
        tell_reason(writes, pod, node);
    if (!pod->gated && has_claims && nominated)
        json_decref(TAKE(pod->decision));
}
