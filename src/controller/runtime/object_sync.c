#include "controller/runtime/object_sync.h"

#include "base/log.h"
#include "controller/runtime/resources.h"

/* Between two writes of one object. It gives the cache time to show the first, and slows the back and forth
 * with a replica of another version. */
#define PAUSE_MS 500
#define PAUSE_MAX_MS 30000

struct synced_object {
    struct object_sync *sync;
    char *name;
    json_t *wanted; /* NULL if it no longer is */
    json_t *sent;   /* what the last write asked for */
    char *stored;   /* the resourceVersion that this got */
    bool writing, has_synced;
    unsigned failures;
    int64_t not_before_ms;
};

struct object_sync {
    struct runtime *runtime;
    enum api_kind kind;
    const char *namespace;
    struct timer *timer;
    VEC(struct synced_object *) objects;
};

static json_t *cached(const struct object_sync *sync)
{
    return cluster_cache_objects(sync->runtime->cache)->of[sync->kind];
}

static json_t *find_live(const struct synced_object *object)
{
    const char *namespace = object->sync->namespace;
    CLEANUP_FREE char *key = namespace ? xasprintf("%s/%s", namespace, object->name) : xstrdup(object->name);

    return json_object_get(cached(object->sync), key);
}

/* The wanted object, with its metadata laid over that of the live one. */
static json_t *merge(json_t *live, json_t *wanted)
{
    json_t *merged = json_copy(wanted), *metadata = json_deep_copy(json_at(live ? live : wanted, "metadata"));

    json_object_update_recursive(metadata, json_at(wanted, "metadata"));
    json_object_set_new(merged, "metadata", metadata);
    return merged;
}

static bool is_in_sync(const struct synced_object *object)
{
    json_t *live = find_live(object), *value;
    const char *key;

    if (!live)
        return false;
    if (json_equal(object->sent, object->wanted) &&
        streq(object->stored, json_string_at(live, "metadata.resourceVersion")))
        return true;

    json_auto_t *merged = merge(live, object->wanted);

    json_object_foreach(merged, key, value)
        /* The items of a list lack these two. */
        if (!streq(key, "apiVersion") && !streq(key, "kind") &&
            !json_equal(value, json_object_get(live, key)))
            return false;
    return true;
}

static void on_written(json_t *reply, const struct error *failure, void *context)
{
    struct synced_object *object = context;
    const char *kind = json_string_at(object->sent, "kind");

    object->writing = false;
    object->has_synced |= !failure;
    object->failures = failure ? object->failures + 1 : 0;
    object->not_before_ms = now_ms() + backoff_ms(object->failures, PAUSE_MS, PAUSE_MAX_MS);
    replace_string(&object->stored, json_string_at(reply, "metadata.resourceVersion"));
    write_counts_add(&object->sync->runtime->metrics.installation_writes, failure);
    if (!failure)
        log_info("wrote %s %s", kind, object->name);
    else if (failure->code != HTTP_STATUS_CONFLICT)
        log_warning("cannot write %s %s: %s", kind, object->name, failure->message);
    timer_set_by(object->sync->timer, 0);
}

static void write_object(struct synced_object *object)
{
    struct object_sync *sync = object->sync;
    json_t *live = find_live(object);
    CLEANUP_FREE char *path = resource_path(sync->kind, sync->namespace, live ? object->name : NULL);

    object->writing = true;
    json_decref(object->sent);
    object->sent = json_incref(object->wanted);
    kube_call(sync->runtime->kube, live ? KUBE_PUT : KUBE_POST, path, merge(live, object->wanted), on_written,
              object);
}

static void reconcile(void *context)
{
    struct object_sync *sync = context;

    if (!cached(sync))
        return;
    VEC_FOREACH(item, &sync->objects) {
        struct synced_object *object = *item;

        if (!object->wanted || object->writing)
            continue;
        if (is_in_sync(object))
            object->has_synced = true;
        else if (now_ms() < object->not_before_ms)
            timer_set_by(sync->timer, object->not_before_ms - now_ms());
        else
            write_object(object);
    }
}

struct object_sync *object_sync_new(struct runtime *runtime, enum api_kind kind, const char *namespace)
{
    struct object_sync *sync =
        NEW(struct object_sync, .runtime = runtime, .kind = kind, .namespace = namespace);

    sync->timer = timer_new(runtime->event_loop, reconcile, sync);
    return sync;
}

static void synced_object_free(struct synced_object **object)
{
    free((*object)->name);
    json_decref((*object)->wanted);
    json_decref((*object)->sent);
    free((*object)->stored);
    free(*object);
}

void object_sync_free(struct object_sync *sync)
{
    if (!sync)
        return;
    timer_free(sync->timer);
    VEC_CLEAR(&sync->objects, synced_object_free);
    free(sync);
}

static struct synced_object *find_or_add(struct object_sync *sync, const char *name)
{
    VEC_FOREACH(item, &sync->objects)
        if (streq((*item)->name, name))
            return *item;
    return *VEC_PUSH(&sync->objects, NEW(struct synced_object, .sync = sync, .name = xstrdup(name)));
}

void object_sync_want(struct object_sync *sync, json_t *objects)
{
    VEC_FOREACH(item, &sync->objects)
        json_decref(TAKE((*item)->wanted));
    JSON_FOREACH(object, objects)
        find_or_add(sync, json_string_at(object, "metadata.name"))->wanted = json_incref(object);
    json_decref(objects);
    timer_set_by(sync->timer, 0);
}

bool object_sync_has_synced(const struct object_sync *sync)
{
    VEC_FOREACH(item, &sync->objects)
        if (!(*item)->has_synced)
            return false;
    return sync->objects.count;
}
