/* Watches the cluster for a command, and calls it with a new snapshot after changes. */
#pragma once

#include "cli/cluster_client.h"
#include "kube/informer.h"

struct cluster_watch {
    struct informer *informers[OBJECTS_COUNT]; /* NULL for a list that is not watched */
    struct timer *timer;
    int64_t pause_ms;
    void (*on_snapshot)(const struct snapshot *snapshot, void *context);
    void *context;
};

/* `on_snapshot` runs once every list has loaded, and again after changes. Calls are spaced out, so that they
 * take a small part of the time. Nodes and pods are left out if the user may not list them. The caller sets
 * `on_snapshot` and `context` beforehand, and closes the watch also on failure. */
int cluster_watch_open(struct cluster_watch *watch, const struct cluster_client *client,
                       struct object_lists *lists, struct error *err);
void cluster_watch_close(struct cluster_watch *watch);
/* Asks for another snapshot, although nothing in the cluster has changed. */
void cluster_watch_wake(void *watch);
