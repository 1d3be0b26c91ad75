/* A lookout keeps the fleet before a command's eyes as it changes. */
#pragma once

#include "cli/cluster_client.h"
#include "kube/informer.h"

struct cluster_watch {
    struct informer *informers[OBJECTS_COUNT]; /* NULL for a list that is passed over */
    struct timer *timer;
    int64_t pause_ms;
    void (*look)(const struct snapshot *snapshot, void *context);
    void *context;
};

/* `look` runs from the loop once all is known, and after changes; however many there are, it takes a small
 * part of the time. Lists of nodes and pods that the user may not see are passed over. The caller sets `look`
 * and `context` beforehand, and closes the lookout also on failure. */
int cluster_watch_open(struct cluster_watch *watch, const struct cluster_client *client,
                       struct object_lists *lists, struct error *err);
void cluster_watch_close(struct cluster_watch *watch);
/* Has it look again, though nothing in the cluster has changed. */
void cluster_watch_wake(void *watch);
