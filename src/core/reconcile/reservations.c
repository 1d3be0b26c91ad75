#include "core/reconcile/reservations.h"

#include "core/api/reservation.h"
#include "core/eviction/rooms.h"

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

static void reserve_rooms(struct cluster_model *model, const struct cached_objects *objects,
                          const struct running_plans *plans)
{
    VEC_FOREACH(stored, &plans->list)
        JSON_FOREACH(room, json_at(stored->plan, "rooms")) {
            const json_t *pod = running_plans_beneficiary(plans, stored, room);

            if (!pod_has_devices(objects, pod))
                room_hold(model, room, pod ? pod : room_moved_pod(stored->plan, room, objects->of[KIND_POD]));
            else if (!json_at(pod, "node"))
                cluster_model_add_pod(model, cluster_model_node(model, json_string_at(room, "node")), pod);
        }
}

/* Takes over the model, on which nothing is held yet. */
static struct reservations fill(struct cluster_model empty, const struct cached_objects *objects,
                                const pending_pods *pending, const struct running_plans *plans, bool flat)
{
    struct reservations made = {empty, json_object()};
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
        if (json_object_get(object, "leavingBy"))
            cluster_model_mark_pod(model, object, POD_LEAVES);
        hold_planned_devices(model, objects, object);
        reservations_note_group(&made, object, node);
    }
    VEC_FOREACH(pod, pending)
        if (!pod->has_room)
            reserve(&made, objects, pod, flat);
    reserve_rooms(model, objects, plans);
    return made;
}

struct reservations reservations_make(const struct cached_objects *objects, const struct snapshot *snapshot,
                                      const pending_pods *pending, const struct running_plans *plans,
                                      bool flat)
{
    struct cluster_model model = cluster_model_make(snapshot, objects->of[KIND_NODE]);

    VEC_FOREACH(node, &model.nodes)
        if (json_object_get(node->object, "reservedTaint"))
            node->pods_max = 0;
    return fill(model, objects, pending, plans, flat);
}

struct reservations reservations_after_evictions(const struct cached_objects *objects,
                                                 const struct snapshot *snapshot,
                                                 const struct running_plans *plans,
                                                 const struct eviction_view *view)
{
    CLEANUP(pending_pods_clear) pending_pods pending = pending_pods_read(objects, NULL, plans->served);
    struct cluster_model model = cluster_model_make(snapshot, objects->of[KIND_NODE]);

    cluster_model_reopen(&model, CLOSED_FOR_RESERVATION);

    struct reservations made = fill(model, objects, &pending, plans, view->flat);
    const char *uid;
    json_t *value;

    VEC_FOREACH(node, &made.model.nodes)
        release_leaving(view, node);
    json_object_foreach(view->doomed, uid, value)
        cluster_model_mark_pod(&made.model, json_object_get(view->pods_by_uid, uid), POD_LEAVES);
    spend_budgets_of_doomed(view);
    return made;
}

void reservations_clear(struct reservations *reservations)
{
    cluster_model_clear(&reservations->model);
    json_decref(TAKE(reservations->group_nodes));
}
