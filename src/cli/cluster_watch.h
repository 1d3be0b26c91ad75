/* A lookout keeps the fleet before a command's eyes as it changes. */
#pragma once

#include "cli/cluster_client.h"
#include "kube/informer.h"

struct lookout {
    struct informer *informers[ROLL_COUNT]; /* NULL for a list that is passed over */
    struct timer *timer;
    int64_t pause_ms;
    void (*look)(const struct fleet *fleet, void *context);
    void *context;
};

/* `look` runs from the loop once all is known, and after changes; however many there are, it takes a small
 * part of the time. Lists of nodes and pods that the user may not see are passed over. The caller sets `look`
 * and `context` beforehand, and closes the lookout also on failure. */
int lookout_open(struct lookout *lookout, const struct session *session, struct rolls *rolls,
                 struct error *err);
void lookout_close(struct lookout *lookout);
/* Has it look again, though nothing in the cluster has changed. */
void lookout_wake(void *lookout);
