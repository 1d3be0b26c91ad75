/* Makes room for the pods that fit nowhere, by moves and by preemption. docs/evictions.md has the steps. */
#pragma once

#include "core/eviction/view.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

struct make_room_inputs {
    const struct cached_objects *objects;
    const struct snapshot *(*snapshot)(void *context); /* called only if there is something to do */
    void *snapshot_context;
    struct eviction_policy policy;
    bool flat;       /* as in struct claim_options */
    bool may_search; /* else it searches only when the victims of a plan have ended */
    int64_t now_ms;  /* since 1970 */
    const char *now; /* the same as a timestamp */
    const json_t *failed_writes;
    struct timeline *timeline;
};

/* What one run leaves for the next. A zeroed one is empty, and losing it loses nothing that pods depend on.
 */
struct make_room_memory {
    json_t *unsaved; /* as for running_plans_read, until the caches show them */
    json_t
        *backoffs; /* by UID, for the pods whose plans have failed: {"failures", "until", "moves", "nodes"} */
    VEC(int64_t) moves;  /* when each of the last minute's was made */
    size_t first_search; /* how many kinds of waiting pod the last run left out at its start */
};

struct make_room_result {
    bool searched;
    bool has_plans;
    bool wants_search; /* it left some pods for a later run */
};

struct make_room_result make_room_decide(const struct make_room_inputs *inputs,
                                         struct make_room_memory *memory, struct actions *out);
void make_room_memory_clear(struct make_room_memory *memory);
