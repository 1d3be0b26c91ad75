#include "core/cluster/placeholder_count.h"

#include "core/admission/admission.h"
#include "core/api/pod.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"
#include "core/fit/search.h"

struct waiting_pod {
    const json_t *object;
    struct pod_request pod_request;
    uint64_t size_mib; /* a rough total, which only orders the pods */
};

/* A node that the autoscaler would have to add. */
struct new_node {
    const struct node_kind *kind;
    struct fit_node gpus;
    json_t *used; /* of its allocatable resources */
};

typedef VEC(struct new_node) new_nodes;

static void node_kind_clear(struct node_kind *kind)
{
    free(kind->name);
    json_decref(kind->pod);
    snapshot_clear(&kind->snapshot);
    json_decref(kind->node);
    json_decref(kind->allocatable);
}

void node_kinds_clear(node_kinds *kinds)
{
    VEC_CLEAR(kinds, node_kind_clear);
}

json_t *placeholder_trim_pod(json_t *pod)
{
    json_t *spec = json_at(pod, "spec");
    bool ended = pod_has_ended(pod);
    json_t *kept = json_build("{s:o,s:O*,s:O*,s:O*}", "metadata", trim_metadata(pod), "uid",
                              json_at(pod, "metadata.uid"), "node", ended ? NULL : json_at(spec, "nodeName"),
                              "group", json_object_get(json_at(pod, "metadata.labels"), KEY_MEMBER_OF));

    if (!ended && !json_at(kept, "node") && !json_at(pod, "metadata.deletionTimestamp") &&
        pod_request_text(pod) && !json_string_length(json_at(pod, "status.nominatedNodeName")) &&
        streq(json_string_at(object_condition(pod, "PodScheduled"), "reason"), "Unschedulable"))
        json_object_update_new(
            kept,
            json_build("{s:b,s:s,s:O*,s:o,s:{s:O*,s:O*,s:O*}}", "waiting", true, "record",
                       pod_request_text(pod), "claims", json_at(spec, "resourceClaims"), "requests",
                       pod_resources(spec), "spec", "nodeSelector", json_at(spec, "nodeSelector"), "affinity",
                       json_at(spec, "affinity"), "tolerations", json_at(spec, "tolerations")));
    return kept;
}

static uint64_t total_mib(const struct pod_request *pod_request)
{
    uint64_t total = 0;

    VEC_FOREACH(entry, &pod_request->containers)
        VEC_FOREACH(request, &entry->asked.wanted)
            total += request->count * request_piece_mib(request);
    return total;
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct waiting_pod *a = left, *b = right;

    if (a->size_mib != b->size_mib)
        return COMPARE(b->size_mib, a->size_mib);
    return strcmp(json_string_at(a->object, "uid"), json_string_at(b->object, "uid"));
}

/* A template is named by the hash of its spec, so its name shows whether the claim was written flat. */
static struct fit_pod fit_pod_of(const struct waiting_pod *waiting)
{
    struct fit_pod pod = fit_pod_make(&waiting->pod_request, false);

    JSON_FOREACH(reference, json_at(waiting->object, "claims")) {
        const struct container_entry *owner =
            pod_request_owner(&waiting->pod_request, json_string_at(reference, "name"));
        json_auto_t *flat =
            owner ? claim_template_make(&waiting->pod_request, owner, (struct claim_options){.flat = true})
                  : NULL;

        if (flat && streq(json_string_at(flat, "metadata.name"), claim_template_named_by(reference)))
            fit_pod_flatten(&pod, owner->claim);
    }
    return pod;
}

static struct new_node new_node_of(const struct node_kind *kind)
{
    return (struct new_node){kind, fit_node_copy(&kind->snapshot.nodes.items->gpus), json_object()};
}

static void new_node_clear(struct new_node *node)
{
    fit_node_clear(&node->gpus);
    json_decref(node->used);
}

static bool place_on(struct new_node *node, const json_t *object, const struct fit_pod *pod)
{
    json_t *resources = json_at(object, "requests");
    fit_placements placements = {0};

    if (!resources_fit(node->kind->allocatable, node->used, resources) ||
        !pod_may_use_node(object, node->kind->node) ||
        fit_search(&node->gpus, pod, (struct fit_options){0}, &placements) != SEARCH_FOUND)
        return false;
    fit_hold(&node->gpus, &placements, NULL);
    resources_add(node->used, resources);
    VEC_FREE(&placements);
    return true;
}

/* Gives the kind of the node that took the pod, or NULL. */
static const struct node_kind *place(const node_kinds *kinds, new_nodes *added,
                                     const struct waiting_pod *waiting, struct shortage *out)
{
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_of(waiting);

    VEC_FOREACH(node, added)
        if (place_on(node, waiting->object, &pod))
            return node->kind;
    VEC_FOREACH(kind, kinds) {
        CLEANUP(new_node_clear) struct new_node node = new_node_of(kind);
        unsigned *count = &out[kind - kinds->items].nodes;

        if (*count < kind->most && place_on(&node, waiting->object, &pod)) {
            ++*count;
            VEC_PUSH(added, TAKE(node));
            return kind;
        }
    }
    return NULL;
}

void placeholder_count(const node_kinds *kinds, json_t *waiting, struct shortage *out)
{
    VEC(struct waiting_pod) pods = {0};
    new_nodes added = {0};

    JSON_FOREACH(object, waiting) {
        CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
        ERROR(ignored);

        if (pod_request_parse(json_string_at(object, "record"), &pod_request, &ignored) < 0)
            continue;

        uint64_t size_mib = total_mib(&pod_request);

        VEC_PUSH(&pods, {object, TAKE(pod_request), size_mib});
    }
    VEC_SORT(&pods, compare_largest_first);

    VEC_FOREACH(pod, &pods) {
        const struct node_kind *kind = place(kinds, &added, pod, out);

        if (kind)
            strings_add(&out[kind - kinds->items].pods, "%s", json_string_at(pod->object, "uid"));
        pod_request_clear(&pod->pod_request);
    }
    VEC_FREE(&pods);
    VEC_CLEAR(&added, new_node_clear);
}
