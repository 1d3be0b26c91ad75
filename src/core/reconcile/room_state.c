#include "core/reconcile/room_state.h"

#include "core/api/reservation.h"
#include "core/cluster/node_filter.h"
#include "core/offer/exact_share.h"

void room_checker_clear(struct room_checker *checker)
{
    VEC_FOREACH(node, &checker->nodes) {
        cluster_model_clear(&(*node)->now);
        cluster_model_clear(&(*node)->later);
    }
    VEC_CLEAR(&checker->nodes, free_indirect);
}

static struct cluster_model model_of_node(const struct room_checker *checker, const char *name)
{
    json_t *object = json_object_get(checker->view->nodes, name);
    struct cluster_model model = cluster_model_of_node(checker->snapshot, name, object);

    JSON_FOREACH(pod, json_object_get(checker->view->pods_by_node, name))
        model_node_count_pod(model.nodes.items, pod, 1);
    JSON_FOREACH(claim, json_object_get(checker->view->claims_by_node, name))
        JSON_FOREACH(device, json_at(claim, "held"))
            if (streq(json_string_value(json_array_get(device, 0)), name))
                cluster_model_hold(&model, model.nodes.items, json_string_value(json_array_get(device, 1)));
    return model;
}

static struct node_forecast *forecast_of(struct room_checker *checker, const char *name)
{
    VEC_FOREACH(node, &checker->nodes)
        if (streq((*node)->name, name))
            return *node;

    struct node_forecast *made = NEW(struct node_forecast, .name = name, .now = model_of_node(checker, name),
                                     .later = model_of_node(checker, name));

    release_leaving(checker->view, made->later.nodes.items);
    return *VEC_PUSH(&checker->nodes, made);
}

static bool is_within_counters(const struct fit_card *card, const struct offer *offer)
{
    struct usage others = card->used;
    unsigned holds = 0;

    VEC_FOREACH(hold, &card->holds)
        holds += streq(hold->offer->name, offer->name);
    fit_usage_subtract(&others, &offer->usage);
    return holds == 1 && counters_allow(&card->offers->counters, &others, &offer->usage);
}

static bool has_host_room(const struct model_node *node, const json_t *pod)
{
    struct host_amounts host = pod_host_amounts(pod);

    return model_node_has_host_room(node, &host, json_object_get(pod_needs(pod), "other"));
}

/* Holds the room, and returns whether there was space for it. */
static bool take_room(struct cluster_model *model, const json_t *room, const json_t *pod, bool allocated)
{
    struct model_node *node = model->nodes.items;
    bool fits = has_host_room(node, pod);
    struct fit_placement held;

    model_node_count_pod(node, pod, 1);
    JSON_FOREACH(device, allocated ? NULL : json_at(room, "devices")) {
        cluster_model_hold(model, node, json_string_at(device, "name"));
        fits &= fit_find_hold(&node->gpus, json_string_at(device, "name"), &held) &&
                is_within_counters(&node->gpus.cards.items[held.card], held.offer);
    }
    return fits;
}

static bool is_published(const struct room_checker *checker, const char *device)
{
    const char *key;
    json_t *resource_slice;

    json_object_foreach(checker->resource_slices, key, resource_slice)
        JSON_FOREACH(name, json_object_get(resource_slice, "exact"))
            if (streq(json_string_value(name), device))
                return true;
    return false;
}

static bool is_wholly_closed(const struct fit_card *card)
{
    VEC_FOREACH(offer, &card->offers->list)
        if (!offer->closed)
            return false;
    return true;
}

static void check_offers(const struct room_checker *checker, const struct fit_node *cards, const json_t *room,
                         struct room_state *state)
{
    struct fit_placement held;

    state->closed = true;
    JSON_FOREACH(device, json_at(room, "devices")) {
        const char *name = json_string_at(device, "name");
        bool known = fit_find_hold(cards, name, &held);

        if (known && held.offer->closed && !streq(held.offer->closed, CLOSED_FOR_RESERVATION))
            state->lost = "its card has been closed for another reason";
        state->closed &= known && is_wholly_closed(&cards->cards.items[held.card]) &&
                         (!is_exact_share_name(name) || is_published(checker, name));
    }
}

/* A nomination does not keep such pods out, since the scheduler clears it at each failed try. */
static bool is_contested(const struct eviction_view *view, const struct node_forecast *node,
                         const json_t *pod)
{
    struct model_node *now = node->now.nodes.items, *later = node->later.nodes.items;
    VEC(const json_t *) rivals = {0};

    JSON_FOREACH(waiting, view->lacking_host_room) {
        const json_t *other = json_at(waiting, "lacksHostRoom");

        if (waiting != pod && pod_priority(pod) >= json_integer_at(other, "priority") &&
            !has_host_room(now, other) && has_host_room(later, other) && pod_may_use_node(other, now->object))
            VEC_PUSH(&rivals, other);
    }
    VEC_FOREACH(rival, &rivals)
        model_node_count_pod(later, *rival, 1);

    bool contested = rivals.count && !has_host_room(later, pod);

    VEC_FOREACH(rival, &rivals)
        model_node_count_pod(later, *rival, -1);
    VEC_FREE(&rivals);
    return contested;
}

struct room_state room_check(struct room_checker *checker, const json_t *room, const json_t *pod,
                             bool allocated)
{
    const char *name = json_string_at(room, "node");
    const json_t *object = json_object_get(checker->view->nodes, name);

    if (!json_true_at(object, "ready") || (json_at(pod, "spec") && !pod_may_use_node(pod, object)))
        return (struct room_state){.lost = "the node can no longer take the pod"};

    struct node_forecast *node = forecast_of(checker, name);
    struct room_state state = {.contested = is_contested(checker->view, node, pod)};

    state.free = take_room(&node->now, room, pod, allocated);
    /* A node whose offers are being rewritten shows no cards for a moment. */
    if (!take_room(&node->later, room, pod, allocated) && node->later.nodes.items->gpus.cards.count)
        state.lost = "another pod has taken part of it";
    check_offers(checker, &node->now.nodes.items->gpus, room, &state);
    return state;
}
