#include "core/eviction/occupancy.h"

#include "core/planner/card_options.h"

static struct held_claim *read_claim(const struct model_node *node, const json_t *object)
{
    struct held_claim *claim =
        NEW(struct held_claim, .users = json_true_at(object, "pinned"),
            .shared = json_true_at(object, "shared"), .of_group = json_at(object, "groupTerms"));
    struct fit_placement piece;

    JSON_FOREACH(device, json_at(object, "held"))
        if (streq(json_string_value(json_array_get(device, 0)), node->name) &&
            fit_find_hold(&node->gpus, json_string_value(json_array_get(device, 1)), &piece))
            VEC_PUSH(&claim->pieces, piece);
    return claim;
}

static struct occupant *occupant_with(struct occupancy *occupancy, const json_t *pod)
{
    VEC_FOREACH(occupant, &occupancy->pods)
        if (occupant->pod == pod)
            return occupant;
    return NULL;
}

static void add_claim(struct occupancy *occupancy, const struct eviction_view *view, const json_t *object)
{
    struct held_claim *claim = *VEC_PUSH(&occupancy->claims, read_claim(occupancy->node, object));

    JSON_FOREACH(uid, json_at(object, "uids")) {
        const json_t *pod = json_object_get(view->pods_by_uid, json_string_value(uid));
        struct occupant *user = occupant_with(occupancy, pod);

        claim->users += pod && !pod_will_leave(view, pod);
        if (!user)
            continue;
        VEC_PUSH(&user->claims, claim);
        VEC_FOREACH(piece, &claim->pieces)
            user->cards += offer_card_part(&occupancy->node->gpus.cards.items[piece->card], piece->offer);
    }
}

struct occupancy occupancy_of(const struct eviction_view *view, struct model_node *node)
{
    struct occupancy occupancy = {.node = node};

    JSON_FOREACH(pod, json_object_get(view->pods_by_node, node->name))
        if (pod_is_overdue(view, pod))
            occupancy.has_overdue_pod |=
                json_true_at(pod_needs(pod), "gpu") || json_true_at(pod, "preempted");
        else if (!pod_will_leave(view, pod))
            VEC_PUSH(&occupancy.pods, {.pod = pod,
                                       .priority = pod_priority(pod),
                                       .created_s = json_integer_at(pod, "createdAt"),
                                       .budgets = budgets_of_pod(&view->budgets, pod)});
    JSON_FOREACH(claim, json_object_get(view->claims_by_node, node->name))
        if (!claim_will_be_freed(view, claim))
            add_claim(&occupancy, view, claim);
    return occupancy;
}

void occupancy_clear(struct occupancy *occupancy)
{
    VEC_FOREACH(occupant, &occupancy->pods) {
        VEC_FREE(&occupant->claims);
        VEC_FREE(&occupant->budgets);
    }
    VEC_FOREACH(claim, &occupancy->claims)
        VEC_FREE(&(*claim)->pieces);
    VEC_CLEAR(&occupancy->claims, free_indirect);
    VEC_FREE(&occupancy->pods);
}

void occupancy_evict(struct occupancy *occupancy, struct occupant *occupant)
{
    occupant->evicted = true;
    model_node_count_pod(occupancy->node, occupant->pod, -1);
    VEC_FOREACH(claim, &occupant->claims)
        if (--(*claim)->users == 0)
            VEC_FOREACH(piece, &(*claim)->pieces)
                fit_card_release(&occupancy->node->gpus.cards.items[piece->card], piece->offer);
}

void occupancy_restore(struct occupancy *occupancy, struct occupant *occupant)
{
    occupant->evicted = false;
    model_node_count_pod(occupancy->node, occupant->pod, 1);
    VEC_FOREACH(claim, &occupant->claims)
        if ((*claim)->users++ == 0)
            fit_hold(&occupancy->node->gpus, &(*claim)->pieces, NULL);
}

bool occupant_is_on_card(const struct occupant *occupant, size_t card)
{
    VEC_FOREACH(claim, &occupant->claims)
        VEC_FOREACH(piece, &(*claim)->pieces)
            if (piece->card == card)
                return true;
    return false;
}
