#include "controller/loops/fabric_publisher.h"

#include "base/log.h"
#include "kube/informer.h"

#include <sys/param.h>

#define COLLECTION "/apis/resource.k8s.io/v1/resourceslices"
#define DIGEST_ANNOTATION "gpucarve.io/digest"
#define PROBE_EVERY_MS 60000
#define PROBE_RETRY_MS 2000

struct fabric_publisher {
    struct kube *kube;
    struct writer *writer;
    struct timer *wake;
    struct informer *informer;
    json_t *owners;

    bool probing, probed, supported;
    enum pool_layout layout, trying;
    int64_t probe_at_ms;
};

static json_t *keep(json_t *object)
{
    json_t *metadata = json_at(object, "metadata");

    return json_build("{s:{s:O?,s:O?},s:O?,s:O?}", "metadata", "name", json_at(metadata, "name"),
                      "resourceVersion", json_at(metadata, "resourceVersion"), "digest",
                      json_object_get(json_at(metadata, "annotations"), DIGEST_ANNOTATION), "pool",
                      json_at(object, "spec.pool"));
}

static void on_changed(void *context)
{
    timer_set_by(((struct fabric_publisher *)context)->wake, 0);
}

struct fabric_publisher *fabric_publisher_new(struct kube *kube, struct writer *writer, struct timer *wake,
                                              json_t *owners)
{
    struct fabric_publisher *publisher =
        NEW(struct fabric_publisher, .kube = kube, .writer = writer, .wake = wake, .owners = owners);
    CLEANUP_FREE char *path = kube_path(COLLECTION "?labelSelector=%s", FABRIC_LABEL);

    publisher->informer = informer_new(kube, path, &(struct informer_handlers){keep, on_changed, publisher});
    return publisher;
}

void fabric_publisher_free(struct fabric_publisher *publisher)
{
    if (!publisher)
        return;
    informer_free(publisher->informer);
    free(publisher);
}

static void end_probe(struct fabric_publisher *publisher, const struct error *failure)
{
    if (failure)
        log_warning("cannot learn how to publish the fabric: %s", failure->message);
    publisher->probing = false;
    publisher->probe_at_ms = now_ms() + (failure ? PROBE_RETRY_MS : PROBE_EVERY_MS);
    on_changed(publisher);
}

static void try_layout(struct fabric_publisher *publisher, enum pool_layout layout);

static void on_dry_run(json_t *reply, const struct error *failure, void *context)
{
    struct fabric_publisher *publisher = context;
    const json_t *device = json_array_get(json_at(reply, "spec.devices"), 0);

    if (failure && failure->code == HTTP_STATUS_UNPROCESSABLE && publisher->trying == POOL_SPLIT) {
        try_layout(publisher, POOL_COMBINED);
        return;
    }
    if (!failure) {
        publisher->probed = true;
        publisher->layout = json_at(device, "consumesCounters") ? publisher->trying : POOL_PLAIN;
        publisher->supported = json_at(device, "bindingConditions");
        if (!publisher->supported)
            log_error(
                "no card of the fabric is offered: turn on the feature gates DRADeviceBindingConditions "
                "and DRAResourceClaimDeviceStatus, in the API server and the scheduler");
    }
    end_probe(publisher, failure);
}

static void try_layout(struct fabric_publisher *publisher, enum pool_layout layout)
{
    publisher->probing = true;
    publisher->trying = layout;
    kube_call(publisher->kube, KUBE_POST, COLLECTION "?dryRun=All", fabric_pool_probe(layout), on_dry_run,
              publisher);
}

bool fabric_publisher_ready(struct fabric_publisher *publisher, enum pool_layout *layout)
{
    /* An upgrade from 1.34 shows first as a refusal. */
    if (writer_take_refusal(publisher->writer) == 422)
        publisher->probe_at_ms = 0;
    if (!publisher->probing && now_ms() >= publisher->probe_at_ms)
        try_layout(publisher, POOL_SPLIT);
    if (publisher->probed && !publisher->supported)
        fabric_publish(publisher, NULL, 0);
    *layout = publisher->layout;
    return publisher->supported && informer_objects(publisher->informer);
}

/* Adds the names of the card's ResourceSlices to `wanted`. Returns whether they were in order. */
static bool publish_card(struct fabric_publisher *publisher, const struct fabric_listing *listing,
                         json_t *wanted)
{
    CLEANUP_FREE char *pool = fabric_card_pool(listing->card);
    json_auto_t *digest = fabric_pool_digest(listing), *current = json_object();
    json_t *present = informer_objects(publisher->informer), *there;
    json_int_t generation = 1, count = -1;
    const char *name;

    json_object_foreach(present, name, there)
        if (streq(json_string_at(there, "pool.name"), pool))
            generation = MAX(generation, json_integer_at(there, "pool.generation") +
                                             !json_equal(json_at(there, "digest"), digest));
    json_object_foreach(present, name, there)
        if (json_equal(json_at(there, "digest"), digest) &&
            json_integer_at(there, "pool.generation") == generation) {
            json_object_set(current, name, there);
            count = json_integer_at(there, "pool.resourceSliceCount");
        }
    json_object_update(wanted, current);
    if ((json_int_t)json_object_size(current) == count)
        return true;

    json_auto_t *objects = fabric_pool(listing);

    JSON_FOREACH(object, objects) {
        name = json_string_at(object, "metadata.name");
        there = json_object_get(present, name);
        if (json_object_get(current, name))
            continue;

        CLEANUP_FREE char *path = there ? kube_path(COLLECTION "/%s", name) : xstrdup(COLLECTION);

        json_object_set_new(wanted, name, json_true());
        json_object_set_new(json_at(object, "spec.pool"), "generation", json_integer(generation));
        json_object_update_new(json_at(object, "metadata"),
                               json_build("{s:{s:O},s:O*,s:O*}", "annotations", DIGEST_ANNOTATION, digest,
                                          "resourceVersion", json_at(there, "metadata.resourceVersion"),
                                          "ownerReferences", publisher->owners));
        writer_send(publisher->writer, there ? KUBE_PUT : KUBE_POST, path, there, json_incref(object));
    }
    return !json_array_size(objects);
}

bool fabric_publish(struct fabric_publisher *publisher, const struct fabric_listing *listings, size_t count)
{
    json_auto_t *wanted = json_object();
    const char *name;
    json_t *there;
    bool in_order = true;

    for (size_t i = 0; i < count; i++)
        in_order &= publish_card(publisher, &listings[i], wanted);
    json_object_foreach(informer_objects(publisher->informer), name, there) {
        CLEANUP_FREE char *path = kube_path(COLLECTION "/%s", name);

        if (!json_object_get(wanted, name))
            writer_send(publisher->writer, KUBE_DELETE, path, there, deletion_of(there));
    }
    return in_order;
}
