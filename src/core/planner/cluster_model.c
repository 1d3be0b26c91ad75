#include "core/planner/cluster_model.h"

#include "core/cluster/node_filter.h"

#include <sys/param.h>

static int compare_nodes(const void *a, const void *b)
{
    return strverscmp(((const struct model_node *)a)->name, ((const struct model_node *)b)->name);
}

static struct model_node read_node(const char *name, const json_t *object, const struct cluster_node *pool)
{
    struct model_node node = {
        .name = name,
        .object = object,
        .tainted = json_array_size(json_at(object, "taints")) || json_true_at(object, "cordoned"),
        .host = node_host_amounts(object),
        .pods_max =
            (unsigned)MIN(resource_amount(json_object_get(node_allocatable(object), "pods")), INT32_MAX),
    };

    node.host_free = node.host;
    if (pool && pool->complete && !pool->attachable)
        node.gpus = fit_node_copy(&pool->gpus);
    VEC_FOREACH(card, &node.gpus.cards)
        node.mixed_models |= !fit_cards_are_alike(card, node.gpus.cards.items, SAME_MODEL);
    node.rooms = xcalloc(node.gpus.cards.count + 1, sizeof(*node.rooms));
    return node;
}

struct cluster_model cluster_model_make(const struct snapshot *snapshot, json_t *nodes)
{
    struct cluster_model model = {0};
    const char *name;
    json_t *object;

    json_object_foreach(nodes, name, object)
        VEC_PUSH(&model.nodes, read_node(name, object, snapshot_node(snapshot, name)));
    VEC_SORT(&model.nodes, compare_nodes);
    VEC_FOREACH(pool, &snapshot->nodes)
        model.has_attachable_cards |= pool->attachable;
    return model;
}

struct cluster_model cluster_model_of_node(const struct snapshot *snapshot, const char *name,
                                           const json_t *object)
{
    struct cluster_model model = {0};

    VEC_PUSH(&model.nodes, read_node(name, object, snapshot_node(snapshot, name)));
    return model;
}

static void model_node_clear(struct model_node *node)
{
    fit_node_clear(&node->gpus);
    json_decref(node->other_used);
    free(node->rooms);
}

void cluster_model_clear(struct cluster_model *model)
{
    VEC_CLEAR(&model->nodes, model_node_clear);
    VEC_FREE(&model->residents);
    exact_offers_clear(&model->exact_offers);
    VEC_FOREACH(offers, &model->reopened)
        VEC_FREE(&(*offers)->list);
    VEC_CLEAR(&model->reopened, free_indirect);
    forecast_clear(&model->forecast);
}

struct model_node *cluster_model_node(const struct cluster_model *model, const char *name)
{
    if (!name || !model->nodes.count)
        return NULL;
    return bsearch(&(struct model_node){.name = name}, model->nodes.items, model->nodes.count,
                   sizeof(struct model_node), compare_nodes);
}

void cluster_model_hold(struct cluster_model *model, struct model_node *node, const char *device)
{
    if (!node || !fit_hold_device(&node->gpus, device, NULL, &model->exact_offers))
        return;
    node->in_use = true;
    node->measured = false;
}

static bool has_offer_closed_for(const struct fit_card *card, const char *reason)
{
    VEC_FOREACH(offer, &card->offers->list)
        if (offer->closed && streq(offer->closed, reason))
            return true;
    return false;
}

void cluster_model_reopen(struct cluster_model *model, const char *reason)
{
    VEC_FOREACH(node, &model->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            if (!has_offer_closed_for(card, reason))
                continue;

            struct offers *copy =
                *VEC_PUSH(&model->reopened, NEW(struct offers, .counters = card->offers->counters,
                                                .family = card->offers->family));

            VEC_FOREACH(offer, &card->offers->list)
                VEC_PUSH(&copy->list, *offer)->closed = streq(offer->closed, reason) ? NULL : offer->closed;
            card->offers = copy;
        }
}

void model_node_release(struct model_node *node, const char *device)
{
    struct fit_placement held;

    if (fit_find_hold(&node->gpus, device, &held))
        fit_card_release(&node->gpus.cards.items[held.card], held.offer);
    node->measured = false;
}

void model_node_count_pod(struct model_node *node, const json_t *pod, int times)
{
    struct host_amounts host = pod_host_amounts(pod);
    const char *name;
    json_t *amount;

    host_amounts_add(&node->host_free, &host, -times);
    node->pods += (unsigned)times;
    node->measured = false;
    json_object_foreach(json_object_get(pod_needs(pod), "other"), name, amount) {
        double used = resource_amount(json_object_get(node->other_used, name));

        node->other_used = node->other_used ? node->other_used : json_object();
        json_object_set_new(node->other_used, name, json_real(used + times * resource_amount(amount)));
    }
}

static void count_pod(struct cluster_model *model, struct model_node *node, const json_t *pod, int times)
{
    const json_t *needs = pod_needs(pod);
    struct host_amounts host = pod_host_amounts(pod);

    model_node_count_pod(node, pod, times);
    if (json_true_at(needs, "daemon"))
        return;
    node->in_use = true;
    if (node->gpus.cards.count && json_true_at(needs, "gpu"))
        host_amounts_add(&model->of_gpu_pods, &host, times);
    else if (node->gpus.cards.count && !json_true_at(needs, "managed"))
        host_amounts_add(&model->of_unplanned_pods, &host, times);
}

void cluster_model_add_pod(struct cluster_model *model, struct model_node *node, const json_t *pod)
{
    if (!node)
        return;
    VEC_PUSH(&model->residents, {pod, node, POD_STAYS});
    model->has_exclusions |= json_object_get(pod_needs(pod), "excludes") != NULL;
    count_pod(model, node, pod, 1);
}

void cluster_model_remove_pod(struct cluster_model *model, struct model_node *node, const json_t *pod)
{
    for (size_t i = model->residents.count; i-- > 0;) {
        struct resident *resident = &model->residents.items[i];

        if (resident->pod == pod && resident->node == node) {
            VEC_REMOVE(&model->residents, resident);
            count_pod(model, node, pod, -1);
            return;
        }
    }
}

void cluster_model_mark_pod(struct cluster_model *model, const json_t *pod, enum resident_state state)
{
    VEC_FOREACH(resident, &model->residents)
        if (resident->pod == pod) {
            resident->state = state;
            return;
        }
}

bool model_node_has_host_room(const struct model_node *node, const struct host_amounts *host, json_t *other)
{
    const char *name;
    json_t *amount;

    if (node->pods >= node->pods_max || !host_amounts_fit(host, &node->host_free))
        return false;
    json_object_foreach(other, name, amount)
        if (resource_amount(amount) > 0 &&
            resource_amount(amount) + resource_amount(json_object_get(node->other_used, name)) >
                resource_amount(json_object_get(node_allocatable(node->object), name)))
            return false;
    return true;
}

static void measure_cards(struct forecast *forecast, struct model_node *node)
{
    node->free_cards = 0;
    for (size_t i = 0; i < node->gpus.cards.count; i++) {
        node->rooms[i] = card_room_of(forecast, &node->gpus.cards.items[i]);
        node->free_cards += node->rooms[i].free;
    }
}

/* The planner steers its own pods without GPUs to spare CPU, so only the others count against the cards. */
static void forecast_host_needs(struct cluster_model *model)
{
    for (int r = 0; r < HOST_RESOURCE_COUNT && model->held_cards > 0; r++)
        model->forecast.host_per_card[r] =
            (double)(model->of_gpu_pods.of[r] + model->of_unplanned_pods.of[r]) / model->held_cards;
    model->held_when_forecast = model->held_cards;
    VEC_FOREACH(node, &model->nodes)
        node->measured = false;
}

void cluster_model_measure(struct cluster_model *model)
{
    struct forecast *forecast = &model->forecast;
    bool renewed = forecast_update(forecast);

    model->held_cards = model->free_cards_in_use = 0;
    VEC_FOREACH(node, &model->nodes) {
        node->measured &= !renewed;
        if (!node->measured)
            measure_cards(forecast, node);
        for (size_t i = 0; i < node->gpus.cards.count; i++)
            model->held_cards += node->gpus.cards.items[i].holds.count ? 1 - node->rooms[i].free : 0;
        model->free_cards_in_use += node->in_use ? node->free_cards : 0;
    }
    if (renewed || model->held_cards > model->held_when_forecast * 1.05)
        forecast_host_needs(model);
    VEC_FOREACH(node, &model->nodes)
        if (!node->measured) {
            node->usable = usable_room(forecast, node->rooms, node->gpus.cards.count, &node->host_free);
            node->measured = true;
        }
}
