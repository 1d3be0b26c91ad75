#include "core/reconcile/room_handover.h"

#include "core/api/plan.h"
#include "core/api/reservation.h"
#include "core/eviction/objects.h"
#include "core/offer/exact_share.h"
#include "core/planner/written_claims.h"
#include "core/reconcile/budget_use.h"

static json_t *devices_of_claim(const json_t *room, const char *claim)
{
    json_t *devices = json_array();

    JSON_FOREACH(device, json_at(room, "devices"))
        if (streq(json_string_at(device, "claim"), claim))
            json_array_append(devices, device);
    return devices;
}

/* The label has the node publish an exact share for as long as the claim holds it. */
static bool prepare_claim(const struct handover *handover, const char *name, json_t *claim)
{
    json_auto_t *devices = devices_of_claim(handover->room, name), *metadata = json_object();
    CLEANUP_FREE char *label = plan_node_label(json_string_at(handover->room, "node"));

    if (!json_at(claim, "wanted"))
        return json_at(claim, "held");
    if (!json_true_at(claim, "protected"))
        json_object_set_new(metadata, "finalizers", json_build("[s]", CLAIM_FINALIZER));
    JSON_FOREACH(device, devices)
        if (is_exact_share_name(json_string_at(device, "name")) &&
            !streq(json_string_at(claim, "order"), label))
            json_object_set_new(metadata, "labels", json_build("{s:s}", KEY_SHARE_ORDER, label));
    if (!json_object_size(metadata))
        return true;
    actions_write(handover->out, WRITE_MERGE, KIND_CLAIM, claim, json_build("{s:O}", "metadata", metadata));
    return false;
}

static bool tolerates_reservation(const json_t *pod)
{
    JSON_FOREACH(toleration, json_at(pod, "spec.tolerations"))
        if (streq(json_string_at(toleration, "key"), RESERVED_TAINT))
            return true;
    return false;
}

/* One write for each version of the pod, since each fails if another has come first. The nomination keeps the
 * pod's CPU from others and tells autoscalers that it needs no node, but the scheduler may clear it at any
 * time. So nothing waits for it. */
static bool prepare_pod(const struct handover *handover)
{
    json_t *pod = handover->pod;
    const char *node = json_string_at(handover->room, "node");

    if (handover->node_is_tainted && !tolerates_reservation(pod)) {
        json_t *tolerations = json_array();

        json_array_extend(tolerations, json_at(pod, "spec.tolerations"));
        json_array_append_new(tolerations, json_build("{s:s,s:s,s:s}", "key", RESERVED_TAINT, "operator",
                                                      "Exists", "effect", "NoSchedule"));
        actions_write(handover->out, WRITE_PATCH, KIND_POD, pod,
                      json_build("{s:{s:o}}", "spec", "tolerations", tolerations));
        return false;
    }
    if (json_at(handover->room, "replaces") && !json_true_at(pod, "moved")) {
        actions_set_metadata(handover->out, KIND_POD, pod, "annotations", KEY_MOVED,
                             json_string_at(pod, "uid"));
        return false;
    }
    if (!json_at(pod, "unscheduled.gates") && !streq(json_string_at(pod, "unscheduled.nominated"), node))
        actions_write(handover->out, WRITE_PATCH_STATUS, KIND_POD, pod,
                      json_build("{s:{s:s}}", "status", "nominatedNodeName", node));
    return true;
}

/* The server compares a claim's opaque parameters byte by byte, and any change through JSON removes the
 * spaces that some clients put there. */
bool handover_was_refused(const struct handover *handover, const json_t *failed)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_at(handover->pod, "unscheduled.claims"), name, key) {
        json_t *claim = json_object_get(handover->objects->of[KIND_CLAIM], json_string_value(key));

        if (claim && write_has_failed(failed, WRITE_MERGE, KIND_CLAIM, claim))
            return true;
    }
    return false;
}

bool handover_prepare(const struct handover *handover)
{
    bool ready = prepare_pod(handover) && !pod_lacks_approval(handover->objects, handover->pod);
    const char *name;
    json_t *key;

    json_object_foreach(json_at(handover->pod, "unscheduled.claims"), name, key)
        ready &= prepare_claim(handover, name,
                               json_object_get(handover->objects->of[KIND_CLAIM], json_string_value(key)));
    return ready;
}

static bool has_request(const json_t *spec, const char *name)
{
    JSON_FOREACH(request, json_at(spec, "requests"))
        if (streq(json_string_at(request, "name"), name))
            return true;
    return false;
}

/* The subrequests of a claim that gpucarve wrote differ only in where they look, and in their counts. */
static size_t subrequest_of(const json_t *device, json_t *alternatives, size_t pieces)
{
    if (json_at(device, "subrequest"))
        return (size_t)json_integer_at(device, "subrequest");
    JSON_FOREACH(alternative, alternatives)
        if (alternative_count(alternative) == pieces)
            return alternative_index;
    return 0;
}

/* NULL if the claim has no such request. One that claim_pin has split has a request for each piece. */
static json_t *result_of(const char *node, const json_t *spec, json_t *devices, const json_t *device)
{
    const json_t *request =
        json_array_get(json_at(spec, "requests"), (size_t)json_integer_at(device, "request"));
    size_t pieces = 0, earlier = 0;

    if (!json_string_at(request, "name"))
        return NULL;
    JSON_FOREACH(other, devices) {
        earlier = other == device ? pieces : earlier;
        pieces += json_equal(json_at(other, "request"), json_at(device, "request"));
    }

    json_auto_t *alternatives = request_alternatives(request);
    const json_t *alternative = json_array_get(alternatives, subrequest_of(device, alternatives, pieces));
    const char *subrequest = json_string_at(alternative, "name");
    CLEANUP_FREE char *pinned = xasprintf("%s-piece-%zu", json_string_at(request, "name"), earlier);
    bool is_pinned = !json_at(device, "subrequest") && has_request(spec, pinned);

    return json_build("{s:s++,s:s,s:s,s:O,s:O*}", "request",
                      is_pinned ? pinned : json_string_at(request, "name"), subrequest ? "/" : "",
                      subrequest ? subrequest : "", "driver", DRIVER_NAME, "pool", node, "device",
                      json_at(device, "name"), "tolerations", json_at(alternative, "tolerations"));
}

static json_t *allocation_of(const struct handover *handover, const char *name, const json_t *spec)
{
    const char *node = json_string_at(handover->room, "node");
    json_auto_t *devices = devices_of_claim(handover->room, name), *results = json_array(),
                *configs = json_array();

    JSON_FOREACH(device, devices)
        if (json_array_append_new(results, result_of(node, spec, devices, device)) < 0)
            return NULL;
    JSON_FOREACH(config, json_at(spec, "config"))
        json_array_append_new(configs,
                              json_build("{s:s,s:O*,s:O*}", "source", "FromClaim", "requests",
                                         json_at(config, "requests"), "opaque", json_at(config, "opaque")));
    if (!json_array_size(results))
        return NULL;
    return json_build("{s:{s:O,s:O},s:{s:[{s:[{s:s,s:s,s:[s]}]}]},s:s}", "devices", "results", results,
                      "config", configs, "nodeSelector", "nodeSelectorTerms", "matchFields", "key",
                      "metadata.name", "operator", "In", "values", node, "allocationTimestamp",
                      handover->now);
}

/* The claim is reserved for the pod at once, so that Kubernetes frees it if the pod goes before it is bound.
 */
void handover_allocate(const struct handover *handover)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_at(handover->pod, "unscheduled.claims"), name, key) {
        json_t *claim = json_object_get(handover->objects->of[KIND_CLAIM], json_string_value(key));
        const json_t *spec = json_array_get(json_at(claim, "wanted"), 1);
        json_t *allocation = spec ? allocation_of(handover, name, spec) : NULL;

        if (allocation)
            actions_write(handover->out, WRITE_PATCH_STATUS, KIND_CLAIM, claim,
                          json_build("{s:{s:o,s:[{s:s,s:O,s:O}]}}", "status", "allocation", allocation,
                                     "reservedFor", "resource", "pods", "name",
                                     json_at(handover->pod, "metadata.name"), "uid",
                                     json_at(handover->pod, "uid")));
    }
}

char *handover_claim_versions(const struct handover *handover)
{
    struct text versions = {0};
    const char *name;
    json_t *key;

    text_add(&versions, "claims at");
    json_object_foreach(json_at(handover->pod, "unscheduled.claims"), name, key) {
        const json_t *claim = json_object_get(handover->objects->of[KIND_CLAIM], json_string_value(key));
        const char *version = json_string_at(claim, "metadata.resourceVersion");

        text_add(&versions, " %s", version ? version : "none");
    }
    return text_take(&versions);
}

void handover_undo(json_t *pod, const char *node, struct actions *out)
{
    if (streq(json_string_at(pod, "unscheduled.nominated"), node))
        actions_write(out, WRITE_PATCH_STATUS, KIND_POD, pod,
                      json_build("{s:{s:n}}", "status", "nominatedNodeName"));
}
