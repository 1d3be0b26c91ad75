#include "kube/informer.h"

#include "base/log.h"
#include "kube/call.h"
#include "kube/path.h"

#define FIRST_RETRY_MS 200
#define LONGEST_RETRY_MS 15000
#define LONGEST_WATCH_MS 600000
/* A watch that ends sooner counts as a failure, so that a server that ends each at once is not hammered. */
#define SHORTEST_WATCH_MS 1000

struct informer {
    struct kube *kube;
    char *path;
    struct informer_handlers handlers;
    json_t *objects;
    char *version; /* where to watch from; NULL when it has to list */
    struct call *call;
    struct timer *retry;
    int64_t watch_started;
    int64_t broke_at; /* when the copy stopped following the API server; 0 while it follows */
    bool watch_accepted;
    unsigned failures;
    char *last_failure; /* the last failure, while it lasts */
};

static char *key_of(const json_t *object)
{
    const char *namespace = json_string_at(object, "metadata.namespace");
    const char *name = json_string_at(object, "metadata.name");

    if (!name)
        return NULL;
    return namespace ? xasprintf("%s/%s", namespace, name) : xstrdup(name);
}

static void back_off(struct informer *informer, const struct error *failure)
{
    if (!informer->broke_at)
        informer->broke_at = now_ms();
    if (failure && failure->code != HTTP_STATUS_GONE && !streq(informer->last_failure, failure->message)) {
        log_warning("%s; trying again", failure->message);
        replace_string(&informer->last_failure, failure->message);
    }
    timer_set(informer->retry, backoff_ms(++informer->failures, FIRST_RETRY_MS, LONGEST_RETRY_MS));
}

static void on_list(json_t *list, const struct error *failure, void *context)
{
    struct informer *informer = context;

    informer->call = NULL;
    if (failure) {
        back_off(informer, failure);
        return;
    }
    informer->broke_at = 0;
    json_decref(informer->objects);
    informer->objects = json_object();
    JSON_FOREACH(object, json_at(list, "items")) {
        CLEANUP_FREE char *key = key_of(object);

        if (key)
            json_object_set(informer->objects, key, object);
    }
    replace_string(&informer->version, json_string_at(list, "metadata.resourceVersion"));
    timer_set(informer->retry, informer->version ? 0 : LONGEST_RETRY_MS);
    informer->handlers.changed(informer->handlers.context);
}

static void on_event(const char *type, json_t *object, void *context)
{
    struct informer *informer = context;
    json_t *(*keep)(json_t *) = informer->handlers.keep;
    CLEANUP_FREE char *key = key_of(object);

    replace_string(&informer->version, json_string_at(object, "metadata.resourceVersion"));
    if (!key || streq(type, "BOOKMARK"))
        return;

    json_t *kept = streq(type, "DELETED") ? NULL : keep ? keep(object) : json_incref(object);
    if (kept)
        json_object_set_new(informer->objects, key, kept);
    else
        json_object_del(informer->objects, key);
    informer->handlers.changed(informer->handlers.context);
}

static void on_watch_end(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct informer *informer = context;
    bool lasted = now_ms() - informer->watch_started >= SHORTEST_WATCH_MS;

    informer->call = NULL;
    if (lasted && informer->watch_accepted)
        informer->broke_at = 0;
    informer->watch_accepted = false;
    /* Besides 410, a server whose storage was restored refuses versions from its future. */
    if (failure && failure->code && failure->code != HTTP_STATUS_TOO_MANY_REQUESTS)
        replace_string(&informer->version, NULL);
    if (lasted && !failure) {
        replace_string(&informer->last_failure, NULL);
        informer->failures = 0;
        timer_set(informer->retry, 0);
        return;
    }
    if (now_ms() - informer->watch_started > 2L * LONGEST_RETRY_MS)
        informer->failures = 0;
    back_off(informer, failure);
}

static void on_watch_accepted(void *context)
{
    struct informer *informer = context;

    informer->watch_accepted = true;
    informer->watch_started = now_ms();
}

static void start_watch(struct informer *informer)
{
    /* The jitter keeps nodes that started together from coming back together. */
    int64_t watch_ms = backoff_ms(1, LONGEST_WATCH_MS, LONGEST_WATCH_MS);
    CLEANUP_FREE char *from = path_with(informer->path, "resourceVersion", informer->version);
    CLEANUP_FREE char *path =
        xasprintf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", from, (int)(watch_ms / 1000));
    struct call_options watch = {.path = path,
                                 .event = on_event,
                                 .accepted = on_watch_accepted,
                                 .watch_ms = watch_ms,
                                 .done = on_watch_end,
                                 .context = informer};

    informer->watch_started = now_ms();
    informer->call = call_start(informer->kube, &watch);
}

static void resume(void *context)
{
    struct informer *informer = context;
    struct call_options list = {.path = informer->path,
                                .paged = true,
                                .keep = informer->handlers.keep,
                                .done = on_list,
                                .context = informer};

    if (informer->version)
        start_watch(informer);
    else
        informer->call = call_start(informer->kube, &list);
}

struct informer *informer_new(struct kube *kube, const char *path, const struct informer_handlers *handlers)
{
    struct informer *informer = NEW(struct informer, .kube = kube, .path = xstrdup(path),
                                    .handlers = *handlers, .broke_at = now_ms());

    informer->retry = timer_new(kube_loop(kube), resume, informer);
    resume(informer);
    return informer;
}

void informer_free(struct informer *informer)
{
    if (!informer)
        return;
    call_cancel(informer->call);
    timer_free(informer->retry);
    json_decref(informer->objects);
    free(informer->last_failure);
    free(informer->version);
    free(informer->path);
    free(informer);
}

json_t *informer_objects(const struct informer *informer)
{
    return informer->objects;
}

int64_t informer_stale_ms(const struct informer *informer)
{
    /* A new watch first replays what was missed, and may fail again at the same event. */
    bool caught_up = informer->watch_accepted && now_ms() - informer->watch_started >= SHORTEST_WATCH_MS;

    return !informer->broke_at || caught_up ? 0 : now_ms() - informer->broke_at + 1;
}
