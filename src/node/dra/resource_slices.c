#include "node/dra/resource_slices.h"

#include "base/log.h"
#include "core/cluster/slice_outline.h"
#include "core/fabric/protocol.h"
#include "kube/informer.h"
#include "node/dra/claims.h"
#include "node/dra/pacer.h"

#include <sys/param.h>

#define COLLECTION "/apis/resource.k8s.io/v1/resourceslices"
/* How long the watch may take to show a write before it is taken as undone. */
#define LAG_MS 2000

/* Only summaries are kept: the ResourceSlices of eight cards are megabytes as JSON. */
struct publisher {
    struct node_state *node;
    const struct node_object *object;
    const struct node_fabric *fabric;
    struct feature_probe *probe;
    struct informer *informer;
    json_t *settled; /* by name, the summaries that the server had when it last agreed with the offers */
    json_t *inputs;  /* what those offers were made from, but for the slices on the cards */
    json_t *exact;   /* by card, the names of the exact shares among those offers */
    struct pacer pacer;
    json_t *stored_as; /* by name: [the digest that was sent, the one that the server made of it] */

    VEC(struct write *) writes; /* that are open */
    unsigned revision;          /* that they are for */
    bool failed, stale;
    unsigned failures;
    int64_t not_before_ms, lag_until_ms;
};

struct write {
    struct publisher *publisher;
    char *name;
    json_t *sent; /* its summary; NULL for a deletion */
};

/* The generation is left out of the digest, so that offers can be compared before it is chosen. */
static json_t *summarise(json_t *object)
{
    json_auto_t *content =
        json_build("[O?,O?]", json_at(object, "spec.devices"), json_at(object, "spec.sharedCounters"));
    json_auto_t *structure = pool_structure(object);
    json_t *first = json_array_get(json_at(object, "spec.devices"), 0);

    return json_build(
        "{s:{s:O?,s:O?},s:I,s:o,s:o,s:O?,s:b,s:b}", "metadata", "name", json_at(object, "metadata.name"),
        "resourceVersion", json_at(object, "metadata.resourceVersion"), "generation",
        json_integer_at(object, "spec.pool.generation"), "digest", json_fingerprint(content), "structure",
        json_fingerprint(structure), "firstDevice", json_at(first, "name"), "hasExactShares",
        pool_has_exact_shares(object), "outlined", slice_outline_is_present(object));
}

static bool same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_at(a, key), json_at(b, key));
}

static bool watch_has_caught_up(const struct publisher *publisher)
{
    return json_equal(informer_objects(publisher->informer), publisher->settled);
}

static void on_changed(void *context)
{
    struct publisher *publisher = context;

    if (publisher->writes.count)
        return;
    if (!watch_has_caught_up(publisher))
        trigger_within(publisher->node->env->reconcile, publisher->lag_until_ms - now_ms());
    else if (TAKE(publisher->lag_until_ms) && publisher->stale)
        trigger_now(publisher->node->env->reconcile);
}

static void end_round(struct publisher *publisher)
{
    publisher->failures = publisher->failed ? publisher->failures + 1 : 0;
    if (publisher->failed) {
        publisher->not_before_ms = now_ms() + backoff_ms(publisher->failures, 200, 10000);
        trigger_within(publisher->node->env->reconcile, publisher->not_before_ms - now_ms());
        return;
    }
    publisher->lag_until_ms = now_ms() + LAG_MS;
    node_mark_published(publisher->node, publisher->revision);
    on_changed(publisher);
}

static void note_stored(struct publisher *publisher, const struct write *write, json_t *reply)
{
    json_t *stored = summarise(reply);

    /* Devices without their counters could be handed out twice. */
    if (!same(stored, write->sent, "structure")) {
        log_warning("the API server has changed the counters of %s", write->name);
        feature_probe_repeat(publisher->probe);
    }
    json_object_set_new(publisher->stored_as, write->name,
                        json_build("[O,O]", json_at(write->sent, "digest"), json_at(stored, "digest")));
    json_object_set_new(publisher->settled, write->name, stored);
}

static void write_free(struct write *write)
{
    json_decref(write->sent);
    free(write->name);
    free(write);
}

static void on_written(json_t *reply, const struct error *failure, void *context)
{
    struct write *write = context;
    struct publisher *publisher = write->publisher;

    if (!write->sent && (!failure || failure->code == HTTP_STATUS_NOT_FOUND)) {
        json_object_del(publisher->settled, write->name);
    } else if (!failure) {
        note_stored(publisher, write, reply);
    } else {
        publisher->failed = true;
        if (failure->code != HTTP_STATUS_CONFLICT && failure->code != HTTP_STATUS_NOT_FOUND)
            log_warning("cannot publish %s: %s", write->name, failure->message);
        if (failure->code == HTTP_STATUS_UNPROCESSABLE)
            feature_probe_repeat(publisher->probe);
    }
    VEC_FOREACH(open, &publisher->writes)
        if (*open == write) {
            VEC_REMOVE(&publisher->writes, open);
            break;
        }
    write_free(write);
    if (!publisher->writes.count)
        end_round(publisher);
}

static void send_write(struct publisher *publisher, enum kube_verb verb, const char *name, json_t *object,
                       json_t *summary)
{
    CLEANUP_FREE char *path = verb == KUBE_POST ? xstrdup(COLLECTION) : kube_path(COLLECTION "/%s", name);
    struct write *write = NEW(struct write, publisher, xstrdup(name), json_incref(summary));

    VEC_PUSH(&publisher->writes, write);
    kube_call(publisher->node->env->kube, verb, path, json_incref(object), on_written, write);
}

/* The scheduler reads only the newest generation. A new one hides the old while devices move between
 * ResourceSlices; attributes and exact shares change in place. */
static json_int_t choose_generation(json_t *present, json_t *summaries)
{
    json_int_t newest = 1;
    const char *name;
    json_t *there;

    json_object_foreach(present, name, there)
        if (json_integer_at(there, "generation") > newest)
            newest = json_integer_at(there, "generation");
    json_object_foreach(present, name, there)
        if (json_integer_at(there, "generation") == newest &&
            !same(there, json_object_get(summaries, name), "structure"))
            return newest + 1;
    return newest;
}

static bool is_current(const struct publisher *publisher, const json_t *there, const json_t *summary)
{
    json_t *stored = json_object_get(publisher->stored_as, json_string_at(summary, "metadata.name"));

    return same(there, summary, "digest") ||
           (json_equal(json_array_get(stored, 0), json_at(summary, "digest")) &&
            json_equal(json_array_get(stored, 1), json_at(there, "digest")));
}

static void set_metadata(json_t *object, const struct publisher *publisher, json_int_t generation,
                         const json_t *there)
{
    json_t *metadata = json_at(object, "metadata");

    json_object_set_new(json_at(object, "spec.pool"), "generation", json_integer(generation));
    json_object_set(metadata, "resourceVersion", json_at(there, "metadata.resourceVersion"));
    json_object_set_new(metadata, "ownerReferences",
                        json_build("[{s:s,s:s,s:s,s:s,s:b}]", "apiVersion", "v1", "kind", "Node", "name",
                                   publisher->node->env->options->name, "uid",
                                   node_object_uid(publisher->object), "controller", true));
    slice_outline_annotate(object);
}

static void write_differences(struct publisher *publisher, json_t *present, json_t *objects)
{
    json_auto_t *summaries = json_object();
    const char *name;
    json_t *there;

    JSON_FOREACH(object, objects)
        json_object_set_new(summaries, json_string_at(object, "metadata.name"), summarise(object));

    json_int_t generation = choose_generation(present, summaries);

    JSON_FOREACH(object, objects) {
        name = json_string_at(object, "metadata.name");
        there = json_object_get(present, name);
        if (json_integer_at(there, "generation") == generation && json_true_at(there, "outlined") &&
            is_current(publisher, there, json_object_get(summaries, name)))
            continue;
        set_metadata(object, publisher, generation, there);
        send_write(publisher, there ? KUBE_PUT : KUBE_POST, name, object, json_object_get(summaries, name));
    }
    json_object_foreach(present, name, there)
        if (!json_object_get(summaries, name))
            send_write(publisher, KUBE_DELETE, name, NULL, NULL);
}

/* The node's own cards. The controller publishes those of the fabric. */
static struct catalog own_catalog(const struct publisher *publisher)
{
    struct catalog catalog = node_catalog(publisher->node);

    /* A pod may add the fabric's cards to the node's own, so a count of only those would turn it away. */
    catalog.room = !streq(publisher->node->env->options->workarounds, "off") &&
                   !node_fabric_has_orders(publisher->fabric);
    for (size_t i = catalog.listings.count; i-- > 0;)
        if (card_is_fabric(catalog.listings.items[i].card))
            VEC_REMOVE(&catalog.listings, &catalog.listings.items[i]);
    return catalog;
}

/* A fingerprint that leaves out what cutting a slice changes on a card. */
static json_t *fingerprint_without_slices(const struct catalog *catalog, enum pool_layout layout)
{
    CLEANUP_FREE struct card *cards = xcalloc(catalog->listings.count + 1, sizeof(*cards));
    CLEANUP(catalog_clear) struct catalog bare = *catalog;

    bare.listings = (__typeof__(bare.listings)){0};
    VEC_FOREACH(listing, &catalog->listings) {
        struct card *card = &cards[bare.listings.count];

        *card = *listing->card;
        card->slices.count = 0;
        card->mig = card->mig_pending = MIG_OFF;
        VEC_PUSH(&bare.listings, {card, listing->config, listing->offers});
    }
    return json_build("[o,i]", catalog_fingerprint(&bare), (int)layout);
}

static json_t *exact_shares_by_card(const struct catalog *catalog)
{
    json_t *cards = json_array();

    VEC_FOREACH(listing, &catalog->listings) {
        json_t *names = json_array();

        VEC_FOREACH(offer, &listing->offers->list)
            if (offer->exact)
                json_array_append_new(names, json_string(offer->name));
        json_array_append_new(cards, names);
    }
    return cards;
}

/* Rewrites the ResourceSlice of one card. The others must be as they should be. */
static void write_card(struct publisher *publisher, json_t *present, const struct catalog *catalog,
                       const struct listing *listing, enum pool_layout layout)
{
    CLEANUP_FREE char *card = xasprintf("gpu-%u", listing->card->number);
    const char *name;
    json_t *there;

    json_object_foreach(present, name, there) {
        if (!streq(json_string_at(there, "firstDevice"), card))
            continue;

        json_auto_t *object = pool_card_resource_slice(publisher->node->env->options->name, catalog, listing,
                                                       layout, name, json_object_size(present));
        json_auto_t *summary = summarise(object);

        set_metadata(object, publisher, json_integer_at(there, "generation"), there);
        send_write(publisher, KUBE_PUT, name, object, summary);
    }
}

/* A claim may be allocated with an exact share that the last daemon published. */
static bool must_wait_for_orders(const struct node_state *node, json_t *present)
{
    const char *name;
    json_t *there;

    json_object_foreach(present, name, there)
        if (json_true_at(there, "hasExactShares"))
            return node->orders.awaited;
    return false;
}

void publisher_publish(struct publisher *publisher, const struct cluster_features *features)
{
    struct node_state *node = publisher->node;
    json_t *present = informer_objects(publisher->informer);
    int64_t wait_ms = MAX(publisher->not_before_ms, publisher->lag_until_ms) - now_ms();

    publisher->stale = true;
    if (!present || publisher->writes.count || must_wait_for_orders(node, present))
        return;
    if (wait_ms > 0) {
        trigger_within(node->env->reconcile, wait_ms);
        return;
    }

    CLEANUP(catalog_clear) struct catalog catalog = own_catalog(publisher);
    struct pace pace = pacer_plan(&publisher->pacer, &catalog, now_ms());
    json_auto_t *inputs = fingerprint_without_slices(&catalog, features->layout);
    json_auto_t *earlier_exact = publisher->exact;

    publisher->exact = exact_shares_by_card(&catalog);
    publisher->stale = false;
    publisher->revision = node->publish.revision;
    if (pace.again_in_ms)
        trigger_within(node->env->reconcile, pace.again_in_ms);
    if (publisher->failed || !watch_has_caught_up(publisher) || !json_equal(inputs, publisher->inputs) ||
        pace.uuids_due) {
        json_auto_t *objects = pool_resource_slices(node->env->options->name, &catalog, features->layout);

        publisher->failed = false;
        json_decref(publisher->inputs);
        publisher->inputs = TAKE(inputs);
        json_decref(publisher->settled);
        publisher->settled = json_copy(present);
        pacer_note_write(&publisher->pacer);
        write_differences(publisher, present, objects);
    } else {
        for (size_t i = 0; i < catalog.listings.count; i++)
            if (!json_equal(json_array_get(publisher->exact, i), json_array_get(earlier_exact, i)))
                write_card(publisher, present, &catalog, &catalog.listings.items[i], features->layout);
    }
    if (!publisher->writes.count)
        node_mark_published(node, node->publish.revision);
}

struct publisher *publisher_new(struct node_state *node, const struct node_object *object,
                                const struct node_fabric *fabric, struct feature_probe *probe)
{
    struct publisher *publisher = NEW(struct publisher, .node = node, .object = object, .fabric = fabric,
                                      .probe = probe, .stored_as = json_object());
    CLEANUP_FREE char *path = node_resource_slices_path(node->env->options->name);

    publisher->informer =
        informer_new(node->env->kube, path, &(struct informer_handlers){summarise, on_changed, publisher});
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    informer_free(publisher->informer);
    VEC_FOREACH(write, &publisher->writes)
        write_free(*write);
    VEC_FREE(&publisher->writes);
    json_decref(publisher->settled);
    json_decref(publisher->inputs);
    json_decref(publisher->exact);
    pacer_clear(&publisher->pacer);
    json_decref(publisher->stored_as);
    free(publisher);
}
