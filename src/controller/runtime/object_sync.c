#include "controller/runtime/object_sync.h"

#include "base/log.h"

#define HTTP_STATUS_CONFLICT 409

/* Between two writes of one object. It gives the watch time to show the first, and slows a quarrel with a
 * replica of another version. */
#define PAUSE_MS 500
#define LONGEST_PAUSE_MS 30000

struct kept {
    struct keeper *keeper;
    char *name;
    json_t *wanted; /* NULL if it no longer is */
    json_t *sent;   /* what the last write asked for */
    char *stored;   /* the resourceVersion that it got */
    bool writing;
    unsigned failures;
    int64_t not_before_ms;
};

struct keeper {
    struct kube *kube;
    char *collection;
    struct informer *informer;
    struct timer *timer;
    VEC(struct kept *) objects;
    void (*changed)(void *context);
    void *context;
};

static json_t *find_live(const struct kept *kept)
{
    const char *key;
    json_t *object;

    json_object_foreach(informer_objects(kept->keeper->informer), key, object)
        if (streq(json_string_at(object, "metadata.name"), kept->name))
            return object;
    return NULL;
}

/* The live object with all that is wanted written over it. */
static json_t *merge(json_t *live, json_t *wanted)
{
    json_t *merged = json_copy(wanted), *metadata = json_deep_copy(json_at(live ? live : wanted, "metadata"));

    json_object_update(metadata, json_at(wanted, "metadata"));
    json_object_set_new(merged, "metadata", metadata);
    return merged;
}

static bool in_order(const struct kept *kept)
{
    json_t *live = find_live(kept), *value;
    const char *key;

    if (!live)
        return false;
    if (json_equal(kept->sent, kept->wanted) &&
        streq(kept->stored, json_string_at(live, "metadata.resourceVersion")))
        return true;

    json_auto_t *merged = merge(live, kept->wanted);
    json_object_foreach(merged, key, value)
        /* The items of a list lack these two. */
        if (!streq(key, "apiVersion") && !streq(key, "kind") &&
            !json_equal(value, json_object_get(live, key)))
            return false;
    return true;
}

static void on_written(json_t *reply, const struct error *failure, void *context)
{
    struct kept *kept = context;
    const char *kind = json_string_at(kept->sent, "kind");

    kept->writing = false;
    kept->failures = failure ? kept->failures + 1 : 0;
    kept->not_before_ms = now_ms() + backoff_ms(kept->failures, PAUSE_MS, LONGEST_PAUSE_MS);
    replace_string(&kept->stored, json_string_at(reply, "metadata.resourceVersion"));
    if (!failure)
        log_info("wrote %s %s", kind, kept->name);
    else if (failure->code != HTTP_STATUS_CONFLICT)
        log_warning("cannot write %s %s: %s", kind, kept->name, failure->message);
    timer_set_by(kept->keeper->timer, 0);
}

static void write_object(struct kept *kept)
{
    struct keeper *keeper = kept->keeper;
    CLEANUP_FREE char *name = kube_path("/%s", kept->name);
    json_t *live = find_live(kept);
    CLEANUP_FREE char *path = xasprintf("%s%s", keeper->collection, live ? name : "");

    kept->writing = true;
    json_decref(kept->sent);
    kept->sent = json_incref(kept->wanted);
    kube_call(keeper->kube, live ? KUBE_PUT : KUBE_POST, path, merge(live, kept->wanted), on_written, kept);
}

static void reconcile(void *context)
{
    struct keeper *keeper = context;

    if (!informer_objects(keeper->informer))
        return;
    VEC_FOREACH(item, &keeper->objects) {
        struct kept *kept = *item;

        if (!kept->wanted || kept->writing || in_order(kept))
            continue;
        if (now_ms() < kept->not_before_ms)
            timer_set_by(keeper->timer, kept->not_before_ms - now_ms());
        else
            write_object(kept);
    }
}

static void on_change(void *context)
{
    struct keeper *keeper = context;

    if (keeper->changed)
        keeper->changed(keeper->context);
    timer_set_by(keeper->timer, 0);
}

struct keeper *keeper_new(struct event_base *loop, struct kube *kube, const char *collection,
                          const char *only, void (*changed)(void *context), void *context)
{
    struct keeper *keeper = NEW(struct keeper, .kube = kube, .collection = xstrdup(collection),
                                .changed = changed, .context = context);
    CLEANUP_FREE char *query = only ? kube_path("?fieldSelector=metadata.name=%s", only) : xstrdup("");
    CLEANUP_FREE char *path = xasprintf("%s%s", collection, query);

    keeper->timer = timer_new(loop, reconcile, keeper);
    keeper->informer =
        informer_new(kube, path, &(struct informer_handlers){.changed = on_change, .context = keeper});
    return keeper;
}

static void kept_free(struct kept **kept)
{
    free((*kept)->name);
    json_decref((*kept)->wanted);
    json_decref((*kept)->sent);
    free((*kept)->stored);
    free(*kept);
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    informer_free(keeper->informer);
    timer_free(keeper->timer);
    VEC_CLEAR(&keeper->objects, kept_free);
    free(keeper->collection);
    free(keeper);
}

static struct kept *kept_named(struct keeper *keeper, const char *name)
{
    VEC_FOREACH(item, &keeper->objects)
        if (streq((*item)->name, name))
            return *item;
    return *VEC_PUSH(&keeper->objects, NEW(struct kept, .keeper = keeper, .name = xstrdup(name)));
}

void keeper_want(struct keeper *keeper, json_t *objects)
{
    VEC_FOREACH(item, &keeper->objects)
        json_decref(TAKE((*item)->wanted));
    JSON_FOREACH(object, objects)
        kept_named(keeper, json_string_at(object, "metadata.name"))->wanted = json_incref(object);
    json_decref(objects);
    timer_set_by(keeper->timer, 0);
}

bool keeper_settled(const struct keeper *keeper)
{
    bool any = false;

    VEC_FOREACH(item, &keeper->objects) {
        if ((*item)->wanted && !in_order(*item))
            return false;
        any |= (*item)->wanted != NULL;
    }
    return any;
}

json_t *keeper_objects(const struct keeper *keeper)
{
    return informer_objects(keeper->informer);
}
