#include "core/eviction/rooms.h"

#include "core/api/reservation.h"
#include "core/budget/charge.h"
#include "core/offer/exact_share.h"

#define SHARE_ID_LENGTH 10

void room_hold(struct cluster_model *model, const json_t *room, const json_t *pod)
{
    struct model_node *node = cluster_model_node(model, json_string_at(room, "node"));

    JSON_FOREACH(device, json_at(room, "devices"))
        cluster_model_hold(model, node, json_string_at(device, "name"));
    if (pod)
        cluster_model_add_pod(model, node, pod);
}

void room_release(struct cluster_model *model, const json_t *room, const json_t *pod)
{
    struct model_node *node = cluster_model_node(model, json_string_at(room, "node"));

    JSON_FOREACH(device, json_at(room, "devices"))
        model_node_release(node, json_string_at(device, "name"));
    cluster_model_remove_pod(model, node, pod);
}

bool room_is_on_card(const json_t *room, const struct model_node *node, const struct fit_card *card)
{
    JSON_FOREACH(device, streq(json_string_at(room, "node"), node->name) ? json_at(room, "devices") : NULL)
        if (device_is_of_card(json_string_at(device, "name"), card->name))
            return true;
    return false;
}

json_t *room_devices(const struct planned_pod *pod, const struct model_node *node,
                     const struct card_choice *choice, int64_t salt)
{
    json_t *devices = json_array();

    VEC_FOREACH(piece, &choice->pieces) {
        const struct fit_request *request = &pod->gpus.requests.items[piece->request];
        const requests *of_claim = &pod_request_owner(&pod->pod_request, request->claim)->asked.wanted;
        json_auto_t *seed = json_build("[O,I,i]", json_at(pod->object, "uid"), (json_int_t)salt,
                                       (int)json_array_size(devices));
        json_auto_t *hash = json_digest(seed);
        CLEANUP_FREE char *id = xstrndup(json_string_value(hash), SHARE_ID_LENGTH);
        CLEANUP_FREE char *name =
            piece->offer.exact ? exact_share_name(node->gpus.cards.items[piece->card].name,
                                                  (uint32_t)piece->offer.fit.up_to.of[MEASURE_FRACTION], id)
                               : xstrdup(piece->offer.name);

        json_array_append_new(devices, json_build("{s:s,s:s,s:i}", "name", name, "claim", request->claim,
                                                  "request", (int)(request->request - of_claim->items)));
    }
    return devices;
}

/* Under a budget, a replacement must count for no more than the pod that it replaces. */
static bool is_no_dearer(const struct planned_pod *pod, const struct model_node *node,
                         const struct card_choice *choice)
{
    const charged_pieces *before = pod->accepts_context;
    int64_t spare_mib = 0;

    VEC_FOREACH(piece, before)
        spare_mib += piece->mib;
    VEC_FOREACH(chosen, &choice->pieces) {
        struct charged_piece piece = charged_piece_of(&node->gpus.cards.items[chosen->card], &chosen->offer);

        spare_mib -= piece.mib;
        if (!before->count || !streq(piece.product, before->items->product))
            return false;
    }
    return spare_mib >= 0;
}

/* The planner cannot tell on which other nodes a pod's volumes or host ports would work. */
static json_t *replacement_room(const struct eviction_view *view, struct cluster_model *model,
                                const struct model_node *home, const struct occupant *occupant)
{
    json_t *moved = occupant->pod;
    json_auto_t *object = json_copy(moved);
    CLEANUP(planned_pod_clear) struct planned_pod pod = {0};
    bool own_claims = json_at(moved, "ownClaims");
    ERROR(ignored);

    json_object_update(object, json_at(pod_traits(moved), "rules"));
    if (planned_pod_read(object, PLACEMENT_PACK, own_claims, view->flat && !own_claims, &pod, &ignored) < 0)
        return NULL;
    pod.only_node = json_at(pod_traits(moved), "unjudged") ? home : NULL;

    charged_pieces before = {0};

    VEC_FOREACH(claim, &occupant->claims)
        VEC_FOREACH(piece, &(*claim)->pieces)
            VEC_PUSH(&before, charged_piece_of(&home->gpus.cards.items[piece->card], piece->offer));
    pod.accepts = has_budget(view->quotas, moved) ? is_no_dearer : NULL;
    pod.accepts_context = &before;

    CLEANUP(plan_clear) struct plan plan = planner_choose(model, &pod);

    VEC_FREE(&before);
    if (!plan.node || !plan.cards.pieces.count)
        return NULL;
    return json_build("{s:s,s:o,s:O,s:O,s:O}", "node", plan.node->name, "devices",
                      room_devices(&pod, plan.node, &plan.cards, view->now_s), "replaces",
                      json_at(moved, "uid"), "controller", json_at(pod_traits(moved), "controller"), "needs",
                      json_array_get(json_at(moved, "needs"), 0));
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct occupant *a = *(struct occupant *const *)left, *b = *(struct occupant *const *)right;

    return a->cards != b->cards ? COMPARE(b->cards, a->cards) : COMPARE(a, b);
}

static bool has_two_of_a_stateful_set(const occupant_refs *moved)
{
    VEC_FOREACH(a, moved)
        for (struct occupant **b = moved->items; b < a; b++)
            if (stateful_set_of((*a)->pod) && streq(stateful_set_of((*a)->pod), stateful_set_of((*b)->pod)))
                return true;
    return false;
}

bool rooms_for_replacements(const struct eviction_view *view, struct cluster_model *model,
                            const struct occupancy *occupancy, json_t *rooms)
{
    occupant_refs moved = {0};
    size_t placed = 0;

    VEC_FOREACH(occupant, &occupancy->pods)
        if (occupant->evicted)
            VEC_PUSH(&moved, occupant);
    VEC_SORT(&moved, compare_largest_first);
    VEC_FOREACH(occupant, &moved)
        cluster_model_mark_pod(model, (*occupant)->pod, POD_IS_GONE);

    size_t first = json_array_size(rooms), wanted = has_two_of_a_stateful_set(&moved) ? 0 : moved.count;

    for (; placed < wanted; placed++) {
        json_t *room = replacement_room(view, model, occupancy->node, moved.items[placed]);

        if (json_array_append_new(rooms, room) < 0)
            break;
        room_hold(model, room, moved.items[placed]->pod);
    }

    bool all = placed == moved.count;

    while (placed-- > 0)
        room_release(model, json_array_get(rooms, first + placed), moved.items[placed]->pod);
    VEC_FOREACH(occupant, &moved)
        cluster_model_mark_pod(model, (*occupant)->pod, POD_STAYS);
    VEC_FREE(&moved);
    return all;
}

json_t *evicted_references(const struct occupancy *occupancy)
{
    json_t *references = json_array();

    VEC_FOREACH(occupant, &occupancy->pods)
        if (occupant->evicted)
            json_array_append_new(references, pod_reference(occupant->pod));
    return references;
}

void apply_plan(struct eviction_view *view, struct cluster_model *model, struct model_node *node,
                const json_t *plan)
{
    CLEANUP(occupancy_clear) struct occupancy occupancy = occupancy_of(view, node);

    eviction_view_add_plan(view, plan);
    VEC_FOREACH(occupant, &occupancy.pods)
        if (pod_will_leave(view, occupant->pod)) {
            occupancy_evict(&occupancy, occupant);
            cluster_model_mark_pod(model, occupant->pod, POD_LEAVES);
            budgets_spend(&occupant->budgets);
        }
    JSON_FOREACH(room, json_at(plan, "rooms"))
        room_hold(model, room,
                  json_at(room, "uid") ? pod_referred_to(view->pods, room)
                                       : room_moved_pod(plan, room, view->pods));
}
