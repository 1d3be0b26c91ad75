#include "core/cluster/snapshot.h"

static const char *text_at(const json_t *object, const char *path)
{
    const char *text = json_string_at(object, path);

    return text ? text : "";
}

static unsigned number_plus_one(const json_t *object, const char *key)
{
    return json_at(object, key) ? (unsigned)json_integer_at(object, key) + 1 : 0;
}

/* A card's offers may be spread over several ResourceSlices, and its counters be in yet another. */
static void merge_card(json_t *cards, const char *name, json_t *part)
{
    json_t *card = json_object_get(cards, name);

    if (!card)
        json_object_set_new(cards, name, card = json_build("{s:[]}", "offers"));
    json_object_set(card, "counters", json_at(part, "counters"));
    json_object_set(card, "nvlink", json_at(part, "nvlink"));
    if (json_array_append(json_at(card, "offers"), json_at(part, "offers")) == 0)
        json_object_set(card, "part", part);
}

/* The ResourceSlices of each pool's newest generation, which are all that the scheduler reads. */
static json_t *sort_into_pools(json_t *resource_slices)
{
    json_t *pools = json_object();

    JSON_FOREACH(resource_slice, resource_slices) {
        json_t *pool = json_ensure(pools, text_at(resource_slice, "pool"), json_array());
        json_int_t lead = json_integer_at(resource_slice, "generation") -
                          json_integer_at(json_array_get(pool, 0), "generation");

        if (lead > 0)
            json_array_clear(pool);
        if (lead >= 0)
            json_array_append(pool, resource_slice);
    }
    return pools;
}

/* `known` has the position of each of the snapshot's offer sets, by the card's name and the IDs of its
 * blocks. */
static const struct offers *offers_for(struct snapshot *snapshot, json_t *known, const char *name,
                                       const json_t *card)
{
    json_t *offers = json_at(card, "offers"), *counters = json_at(card, "counters");
    CLEANUP(text_clear) struct text key = {0};

    text_add(&key, "%s ", name);
    JSON_FOREACH(block, offers)
        text_add(&key, "%s", json_string_value(json_array_get(block, 0)));
    if (counters)
        text_add(&key, "%s", json_string_value(json_array_get(counters, 0)));

    const json_t *position = json_object_get(known, key.data);

    if (position && snapshot->offer_sets.items)
        return &snapshot->offer_sets.items[json_integer_value(position)]->offers;
    json_object_set_new(known, key.data, json_integer((json_int_t)snapshot->offer_sets.count));
    return &(*VEC_PUSH(&snapshot->offer_sets, published_offers_new(name, offers, counters)))->offers;
}

static int compare_cards(const void *left, const void *right)
{
    const struct fit_card *a = left, *b = right;

    return a->index != b->index ? COMPARE(a->index, b->index) : strcmp(a->name, b->name);
}

static int compare_nodes(const void *a, const void *b)
{
    return strverscmp(((const struct cluster_node *)a)->name, ((const struct cluster_node *)b)->name);
}

static struct cluster_node read_node(struct snapshot *snapshot, json_t *known_offers, const char *pool,
                                     json_t *pool_slices)
{
    struct cluster_node node = {
        .name = pool,
        .complete = (json_int_t)json_array_size(pool_slices) ==
                    json_integer_at(json_array_get(pool_slices, 0), "count"),
    };
    json_auto_t *merged = json_object();
    const char *name;
    json_t *part;

    JSON_FOREACH(resource_slice, pool_slices) {
        node.attachable |= json_true_at(resource_slice, "attachable");
        node.foreign |= json_true_at(resource_slice, "foreign");
        json_object_foreach(json_at(resource_slice, "cards"), name, part)
            merge_card(merged, name, part);
    }
    JSON_FOREACH(resource_slice, pool_slices)
        json_object_foreach(json_at(resource_slice, "cards"), name, part)
            if (json_at(json_object_get(merged, name), "part") == part)
                VEC_PUSH(&node.gpus.cards,
                         {.name = name,
                          .uuid = text_at(part, "uuid"),
                          .product = text_at(part, "product"),
                          .architecture = text_at(part, "architecture"),
                          .driver_version = text_at(part, "driver"),
                          .index = (unsigned)json_integer_at(part, "index"),
                          .numa_node = number_plus_one(part, "numa"),
                          .nvlink_group = number_plus_one(json_object_get(merged, name), "nvlink"),
                          .offers = offers_for(snapshot, known_offers, name, json_object_get(merged, name))});
    VEC_SORT(&node.gpus.cards, compare_cards);
    return node;
}

static const char *first_user(const json_t *claim)
{
    const char *pod = json_string_value(json_array_get(json_object_get(claim, "pods"), 0));

    return pod ? pod : text_at(claim, "metadata.name");
}

/* A planned claim has a random name, so this keeps what is shown in the order of the pods. */
static int compare_claims(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int order = strcmp(text_at(a, "metadata.namespace"), text_at(b, "metadata.namespace"));

    return order ? order : strcmp(first_user(a), first_user(b));
}

static void read_claims(struct snapshot *snapshot)
{
    VEC(json_t *) claims = {0};

    JSON_FOREACH(claim, snapshot->objects.claims)
        VEC_PUSH(&claims, claim);
    VEC_SORT(&claims, compare_claims);
    VEC_FOREACH(claim, &claims)
        VEC_PUSH(&snapshot->holders, {text_at(*claim, "metadata.namespace"), text_at(*claim, "metadata.name"),
                                      json_at(*claim, "pods"), json_at(*claim, "uids")});
    for (size_t i = 0; i < claims.count; i++)
        JSON_FOREACH(device, json_at(claims.items[i], "devices")) {
            struct cluster_node *node = snapshot_node(snapshot, json_string_value(json_array_get(device, 0)));

            if (node)
                fit_hold_device(&node->gpus, json_string_value(json_array_get(device, 1)),
                                &snapshot->holders.items[i], &snapshot->exact_offers);
        }
    VEC_FREE(&claims);
}

struct snapshot snapshot_make(struct snapshot_objects objects)
{
    struct snapshot snapshot = {.objects = objects, .pools = sort_into_pools(objects.resource_slices)};
    json_auto_t *known_offers = json_object();
    const char *pool;
    json_t *pool_slices;

    json_object_foreach(snapshot.pools, pool, pool_slices)
        VEC_PUSH(&snapshot.nodes, read_node(&snapshot, known_offers, pool, pool_slices));
    VEC_SORT(&snapshot.nodes, compare_nodes);
    JSON_FOREACH(object, objects.nodes) {
        struct cluster_node *node = snapshot_node(&snapshot, text_at(object, "metadata.name"));

        if (node)
            node->object = object;
    }
    read_claims(&snapshot);
    return snapshot;
}

void snapshot_clear(struct snapshot *snapshot)
{
    VEC_FOREACH(node, &snapshot->nodes)
        fit_node_clear(&node->gpus);
    VEC_FOREACH(published, &snapshot->offer_sets)
        published_offers_free(*published);
    exact_offers_clear(&snapshot->exact_offers);
    VEC_FREE(&snapshot->nodes);
    VEC_FREE(&snapshot->holders);
    VEC_FREE(&snapshot->offer_sets);
    json_decref(snapshot->objects.resource_slices);
    json_decref(snapshot->objects.claims);
    json_decref(snapshot->objects.nodes);
    json_decref(snapshot->objects.waiting_pods);
    json_decref(snapshot->pools);
    *snapshot = (struct snapshot){0};
}

struct cluster_node *snapshot_node(const struct snapshot *snapshot, const char *name)
{
    if (!snapshot->nodes.count)
        return NULL;
    return bsearch(&(struct cluster_node){.name = name}, snapshot->nodes.items, snapshot->nodes.count,
                   sizeof(struct cluster_node), compare_nodes);
}

size_t snapshot_card_count(const struct snapshot *snapshot)
{
    size_t count = 0;

    VEC_FOREACH(node, &snapshot->nodes)
        count += node->gpus.cards.count;
    return count;
}
