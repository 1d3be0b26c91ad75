/* What a controller loop is. Each has a file in controller/loops, and a row in controller/loops/loop_table.c.
 *
 * A run reads the cached objects, calls a pure function in core/reconcile, and leaves that function's writes
 * in `actions`. The runner calls it when a kind that it reads has changed, when a wait in its timeline is
 * over, and when a write may be tried again. */
#pragma once

#include "controller/runtime/api_writer.h"
#include "core/dra/claim.h"
#include "core/reconcile/timeline.h"

/* All of it but the options is new for each term: from one change of leader to the next. */
struct control_loop {
    const struct controller_options *options;
    const struct claim_options *claim_options;
    struct cluster_cache *cache;
    const struct cached_objects *objects;
    json_t *owners; /* the ownerReferences for objects that should go with gpucarve, or NULL */
    bool is_leader;

    struct event_base *event_loop;
    struct kube *kube; /* for live reads. Its open calls are dropped when the term ends */
    struct api_writer *writer;
    struct timeline timeline;
    void *state; /* the loop's own, zeroed at first */

    struct timer *timer; /* starts the next run. NULL between terms */
    int64_t not_before_ms;
};

struct control_loop_type {
    const char *name;                                             /* for the metrics */
    bool (*is_enabled)(const struct controller_options *options); /* NULL: always */

    kind_set reads;
    /* It also runs on the other replicas, and while its caches are stale. It must then delete nothing. */
    bool runs_everywhere;
    int64_t pause_ms;      /* the least time between two runs */
    bool pods_wait_for_it; /* it may take half of the time, where others get a twentieth */

    size_t state_size;
    void (*run)(struct control_loop *loop, struct actions *actions);
    void (*clear_state)(void *state); /* may be NULL */
};

/* Asks for a run within `ms`. For callbacks; a run uses its timeline. */
void control_loop_wake(struct control_loop *loop, int64_t ms);
