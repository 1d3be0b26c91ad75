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

void cluster_model_add_pod(struct cluster_model *model, struct model_node *node, const json_t *pod)
{
    const json_t *needs = pod_needs(pod);
    struct host_amounts host = pod_host_amounts(pod);

    if (!node)
        return;
    VEC_PUSH(&model->residents, {pod, node});
    host_amounts_add(&node->host_free, &host, -1);
    node->pods++;
    node->measured = false;
    if (json_at(needs, "other")) {
        node->other_used = node->other_used ? node->other_used : json_object();
        resources_add(node->other_used, json_at(needs, "other"));
    }
    if (json_true_at(needs, "daemon"))
        return;
    node->in_use = true;
    if (node->gpus.cards.count && json_true_at(needs, "gpu"))
        host_amounts_add(&model->of_gpu_pods, &host, 1);
    else if (node->gpus.cards.count && !json_true_at(needs, "managed"))
        host_amounts_add(&model->of_unplanned_pods, &host, 1);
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
