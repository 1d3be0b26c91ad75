#include "core/cluster/snapshot.h"

static const char *text_at(const json_t *object, const char *path)
{
    const char *text = json_string_at(object, path);

    return text ? text : "";
}

/* A card's offers may be spread over several ResourceSlices, and its counters be in yet another. */
static void merge_card(json_t *cards, const char *name, json_t *part)
{
    json_t *card = json_object_get(cards, name);

    if (!card)
        json_object_set_new(cards, name, card = json_build("{s:[]}", "offers"));
    json_object_set(card, "counters", json_at(part, "counters"));
    if (json_array_append(json_at(card, "offers"), json_at(part, "offers")) == 0)
        json_object_set(card, "part", part);
}

/* The ResourceSlices of each pool's newest generation, which are all that the scheduler reads. */
static json_t *sort_into_pools(json_t *resource_slices)
{
    json_t *pools = json_object();

    JSON_FOREACH(digest, resource_slices) {
        json_t *pool = json_ensure(pools, text_at(digest, "pool"), json_array());
        json_int_t lead =
            json_integer_at(digest, "generation") - json_integer_at(json_array_get(pool, 0), "generation");

        if (lead > 0)
            json_array_clear(pool);
        if (lead >= 0)
            json_array_append(pool, digest);
    }
    return pools;
}

/* `known` has the position of each of the fleet's shapes, by the IDs of its blocks. */
static const struct shape *shape_for(struct snapshot *snapshot, json_t *known, const json_t *card)
{
    json_t *offers = json_at(card, "offers"), *counters = json_at(card, "counters");
    CLEANUP(text_clear) struct text key = {0};

    JSON_FOREACH(block, offers)
        text_add(&key, "%s", json_string_value(json_array_get(block, 0)));
    if (counters)
        text_add(&key, "%s", json_string_value(json_array_get(counters, 0)));

    const json_t *position = json_object_get(known, key.data);

    if (position && snapshot->shapes.items)
        return snapshot->shapes.items[json_integer_value(position)];
    json_object_set_new(known, key.data, json_integer((json_int_t)snapshot->shapes.count));
    return *VEC_PUSH(&snapshot->shapes, shape_new(offers, counters));
}

static int compare_cards(const void *left, const void *right)
{
    const struct cluster_card *a = left, *b = right;

    return a->index != b->index ? COMPARE(a->index, b->index) : strcmp(a->name, b->name);
}

static int compare_hosts(const void *a, const void *b)
{
    return strverscmp(((const struct cluster_node *)a)->name, ((const struct cluster_node *)b)->name);
}

static struct cluster_node read_host(struct snapshot *snapshot, json_t *shapes, const char *pool,
                                     json_t *digests)
{
    struct cluster_node host = {
        .name = pool,
        .complete =
            (json_int_t)json_array_size(digests) == json_integer_at(json_array_get(digests, 0), "count"),
    };
    json_auto_t *merged = json_object();
    const char *name;
    json_t *part;

    JSON_FOREACH(digest, digests) {
        host.foreign |= json_true_at(digest, "foreign");
        json_object_foreach(json_at(digest, "cards"), name, part)
            merge_card(merged, name, part);
    }
    JSON_FOREACH(digest, digests)
        json_object_foreach(json_at(digest, "cards"), name, part)
            if (json_at(json_object_get(merged, name), "part") == part)
                VEC_PUSH(&host.cards, {.name = name,
                                       .uuid = text_at(part, "uuid"),
                                       .product = text_at(part, "product"),
                                       .architecture = text_at(part, "architecture"),
                                       .driver_version = text_at(part, "driver"),
                                       .index = (unsigned)json_integer_at(part, "index"),
                                       .shape = shape_for(snapshot, shapes, json_object_get(merged, name))});
    VEC_SORT(&host.cards, compare_cards);
    return host;
}

static void add_holding(struct cluster_node *host, const char *device, const struct holder *holder)
{
    VEC_FOREACH(card, &host->cards) {
        const char *suffix = after_prefix(device, card->name);

        if (!suffix)
            continue;
        VEC_FOREACH(offer, &card->shape->offers)
            if (streq(offer->suffix, suffix))
                VEC_PUSH(&card->holdings, {offer, holder});
    }
}

static void read_claims(struct snapshot *snapshot)
{
    JSON_FOREACH(claim, snapshot->objects.claims)
        VEC_PUSH(&snapshot->holders, {text_at(claim, "metadata.namespace"), text_at(claim, "metadata.name"),
                                      json_at(claim, "pods"), json_at(claim, "uids")});
    for (size_t i = 0; i < snapshot->holders.count; i++)
        JSON_FOREACH(device, json_at(json_array_get(snapshot->objects.claims, i), "devices")) {
            struct cluster_node *host = snapshot_node(snapshot, json_string_value(json_array_get(device, 0)));

            if (host)
                add_holding(host, json_string_value(json_array_get(device, 1)), &snapshot->holders.items[i]);
        }
}

struct snapshot snapshot_make(struct snapshot_objects objects)
{
    struct snapshot snapshot = {.objects = objects, .pools = sort_into_pools(objects.resource_slices)};
    json_auto_t *shapes = json_object();
    const char *pool;
    json_t *digests;

    json_object_foreach(snapshot.pools, pool, digests)
        VEC_PUSH(&snapshot.hosts, read_host(&snapshot, shapes, pool, digests));
    VEC_SORT(&snapshot.hosts, compare_hosts);
    JSON_FOREACH(node, objects.nodes) {
        struct cluster_node *host = snapshot_node(&snapshot, text_at(node, "metadata.name"));

        if (host)
            host->node = node;
    }
    read_claims(&snapshot);
    return snapshot;
}

void snapshot_clear(struct snapshot *snapshot)
{
    VEC_FOREACH(host, &snapshot->hosts) {
        VEC_FOREACH(card, &host->cards)
            VEC_FREE(&card->holdings);
        VEC_FREE(&host->cards);
    }
    VEC_FOREACH(shape, &snapshot->shapes)
        shape_free(*shape);
    VEC_FREE(&snapshot->hosts);
    VEC_FREE(&snapshot->holders);
    VEC_FREE(&snapshot->shapes);
    json_decref(snapshot->objects.resource_slices);
    json_decref(snapshot->objects.claims);
    json_decref(snapshot->objects.nodes);
    json_decref(snapshot->objects.waiting_pods);
    json_decref(snapshot->pools);
    *snapshot = (struct snapshot){0};
}

struct cluster_node *snapshot_node(const struct snapshot *snapshot, const char *name)
{
    if (!snapshot->hosts.count)
        return NULL;
    return bsearch(&(struct cluster_node){.name = name}, snapshot->hosts.items, snapshot->hosts.count,
                   sizeof(struct cluster_node), compare_hosts);
}

size_t snapshot_card_count(const struct snapshot *snapshot)
{
    size_t count = 0;

    VEC_FOREACH(host, &snapshot->hosts)
        count += host->cards.count;
    return count;
}
