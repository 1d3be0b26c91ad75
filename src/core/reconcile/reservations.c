#include "core/reconcile/reservations.h"

static char *group_key(const json_t *pod)
{
    const char *group = json_string_value(json_object_get(pod, "group"));

    return group ? xasprintf("%s/%s", json_string_at(pod, "metadata.namespace"), group) : NULL;
}

const char *reservations_group_node(const struct reservations *reservations, const json_t *pod)
{
    CLEANUP_FREE char *key = group_key(pod);

    return json_string_value(json_object_get(reservations->group_nodes, key));
}

void reservations_note_group(struct reservations *reservations, const json_t *pod, const char *node)
{
    CLEANUP_FREE char *key = group_key(pod);

    if (key && node)
        json_object_set_new(reservations->group_nodes, key, json_string(node));
}

static void hold_all(struct cluster_model *model, struct model_node *node, json_t *devices)
{
    JSON_FOREACH(device, devices)
        cluster_model_hold(model, node, json_string_value(device));
}

/* A claim has a plan only until it is allocated. The pod may show as bound before that shows. */
static void hold_planned_devices(struct cluster_model *model, const struct cached_objects *objects,
                                 const json_t *pod)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_object_get(pod, "ownClaims"), name, key) {
        const json_t *plan =
            json_at(json_object_get(objects->of[KIND_CLAIM], json_string_value(key)), "plan");

        if (plan)
            hold_all(model, cluster_model_node(model, json_string_at(plan, "node")),
                     json_at(plan, "devices"));
    }
}

/* The scheduler will pick the pieces of a pod that shares a template, so this holds those that it is likely
 * to. */
static void reserve_likely_devices(struct cluster_model *model, struct model_node *node, const json_t *object,
                                   bool flat)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = {0};
    fit_placements placements = {0};
    ERROR(ignored);

    if (planned_pod_read(object, PLACEMENT_PACK, false, flat, &pod, &ignored) == 0)
        fit_search(&node->gpus, &pod.gpus, (struct fit_options){0}, &placements);
    VEC_FOREACH(placement, &placements)
        cluster_model_hold(model, node, placement->offer->name);
    VEC_FREE(&placements);
}

static void reserve(struct reservations *reservations, const struct cached_objects *objects,
                    const struct pending_pod *pod, bool flat)
{
    struct cluster_model *model = &reservations->model;
    struct model_node *node = cluster_model_node(model, pending_pod_node(pod));

    if (!node)
        return;
    cluster_model_add_pod(model, node, pod->object);
    if (pod->decision)
        hold_all(model, node, json_at(pod->decision, "devices"));
    else if (has_own_claims(pod))
        hold_planned_devices(model, objects, pod->object);
    else if (!reservations_group_node(reservations, pod->object))
        reserve_likely_devices(model, node, pod->object, flat);
    reservations_note_group(reservations, pod->object, node->name);
}

struct reservations reservations_make(const struct cached_objects *objects, const struct snapshot *snapshot,
                                      const pending_pods *pending, bool flat)
{
    struct reservations made = {cluster_model_make(snapshot, objects->of[KIND_NODE]), json_object()};
    struct cluster_model *model = &made.model;
    const char *key;
    json_t *object;

    json_object_foreach(objects->of[KIND_CLAIM], key, object)
        JSON_FOREACH(device, json_object_get(object, "held"))
            cluster_model_hold(model, cluster_model_node(model, json_string_value(json_array_get(device, 0))),
                               json_string_value(json_array_get(device, 1)));
    json_object_foreach(objects->of[KIND_POD], key, object) {
        const char *node = json_string_value(json_object_get(object, "node"));

        request_mix_add(&model->forecast.mix, object);
        if (!node || !pod_needs(object))
            continue;
        cluster_model_add_pod(model, cluster_model_node(model, node), object);
        hold_planned_devices(model, objects, object);
        reservations_note_group(&made, object, node);
    }
    VEC_FOREACH(pod, pending)
        reserve(&made, objects, pod, flat);
    return made;
}

void reservations_clear(struct reservations *reservations)
{
    cluster_model_clear(&reservations->model);
    json_decref(TAKE(reservations->group_nodes));
}
