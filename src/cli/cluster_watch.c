#include "cli/cluster_watch.h"

#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

#define PAUSE_MIN_MS 100
#define PAUSE_PER_WORK 10

void cluster_watch_wake(void *watch)
{
    struct cluster_watch *self = watch;

    timer_set_by(self->timer, self->pause_ms);
}

static void take_snapshot(void *context)
{
    struct cluster_watch *watch = context;
    CLEANUP(object_lists_clear) struct object_lists lists = {0};
    int64_t start = now_ms();

    for (size_t i = 0; i < OBJECTS_COUNT; i++) {
        if (!watch->informers[i])
            continue;
        if (!informer_objects(watch->informers[i]))
            return;
        lists.of[i].items = objects_in_order(informer_objects(watch->informers[i]));
    }

    CLEANUP(snapshot_clear) struct snapshot snapshot = object_lists_to_snapshot(&lists);

    watch->on_snapshot(&snapshot, watch->context);
    watch->pause_ms = MAX(PAUSE_MIN_MS, PAUSE_PER_WORK * (now_ms() - start));
}

/* An informer would retry a forbidden list for ever, so a small request first finds out what is allowed. */
static void try_list(const struct cluster_client *client, struct kube_listing *list)
{
    CLEANUP_FREE char *path = xasprintf("%.*s?limit=1", (int)strcspn(list->path, "?"), list->path);

    kube_call_now(client->kube, KUBE_GET, path, NULL, NULL, &list->failure);
}

int cluster_watch_open(struct cluster_watch *watch, const struct cluster_client *client,
                       struct object_lists *lists, struct error *err)
{
    watch->timer = timer_new(client->loop, take_snapshot, watch);
    for (enum object_kind kind = 0; kind < OBJECTS_COUNT; kind++) {
        if (lists->of[kind].path)
            try_list(client, &lists->of[kind]);
        if (kind <= OBJECTS_CLAIMS && object_lists_check(lists, kind, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < OBJECTS_COUNT; i++) {
        const struct kube_listing *list = &lists->of[i];
        const struct informer_handlers handlers = {
            .keep = list->keep, .changed = cluster_watch_wake, .context = watch};

        if (list->path && !list->failure.message)
            watch->informers[i] = informer_new(client->kube, list->path, &handlers);
    }
    return 0;
}

void cluster_watch_close(struct cluster_watch *watch)
{
    for (size_t i = 0; i < OBJECTS_COUNT; i++)
        informer_free(TAKE(watch->informers[i]));
    timer_free(TAKE(watch->timer));
}
