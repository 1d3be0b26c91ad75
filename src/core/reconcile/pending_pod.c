#include "core/reconcile/pending_pod.h"

static struct pending_pod read_pod(const struct cached_objects *objects, json_t *object, size_t arrival)
{
    struct pending_pod pod = {.object = object,
                              .uid = json_string_at(object, "uid"),
                              .priority = json_integer_at(object, "priority"),
                              .created = json_string_at(object, "created"),
                              .arrival = arrival,
                              .gated = json_true_at(object, "planning.gated")};
    const char *name;
    json_t *key;

    json_object_foreach(json_at(object, "ownClaims"), name, key) {
        const json_t *claim = json_object_get(objects->of[KIND_CLAIM], json_string_value(key));

        pod.lacks_claims |= !claim;
        pod.allocated |= json_at(claim, "held") != NULL;
        pod.plan = pod.plan ? pod.plan : json_at(claim, "plan");
    }
    return pod;
}

static int compare_pods(const void *left, const void *right)
{
    const struct pending_pod *a = left, *b = right;
    int order = COMPARE(b->priority, a->priority);

    if (!order && a->created && b->created)
        order = strcmp(a->created, b->created);
    return order ? order : COMPARE(a->arrival, b->arrival);
}

pending_pods pending_pods_read(const struct cached_objects *objects, const json_t *decisions,
                               const json_t *with_room)
{
    pending_pods pods = {0};
    const char *key;
    json_t *object;

    json_object_foreach(objects->of[KIND_POD], key, object) {
        const json_t *planning = json_object_get(object, "planning");

        if (!planning || json_true_at(planning, "otherGates") || !json_string_at(object, "uid"))
            continue;

        struct pending_pod *pod = VEC_PUSH(&pods, read_pod(objects, object, pods.count));

        pod->has_room = json_object_get(with_room, pod->uid);
        if (!pod->allocated)
            pod->decision = json_incref(json_object_get(decisions, pod->uid));
    }
    VEC_SORT(&pods, compare_pods);
    return pods;
}

void pending_pods_clear(pending_pods *pods)
{
    VEC_FOREACH(pod, pods)
        json_decref(pod->decision);
    VEC_FREE(pods);
}

bool has_own_claims(const struct pending_pod *pod)
{
    return json_at(pod->object, "ownClaims");
}

const char *pending_pod_node(const struct pending_pod *pod)
{
    if (pod->decision)
        return json_string_at(pod->decision, "node");
    if (has_own_claims(pod) && !pod->allocated)
        return pod->lacks_claims ? NULL : json_string_at(pod->plan, "node");
    return json_string_at(pod->object, "planning.nominated");
}

unsigned pending_pod_plans(const struct pending_pod *pod)
{
    return pod->gated ? 0 : (unsigned)json_integer_at(pod->plan, "plans");
}
