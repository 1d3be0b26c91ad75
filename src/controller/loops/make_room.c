/* Makes room for the pods that fit nowhere, and carries out the plans of `gpucarve defrag`. */
#include "core/reconcile/make_room.h"

#include "controller/runtime/control_loop.h"

#include <sys/param.h>

/* A search rests this many times as long as it took, while the steps of a running plan go on. */
#define PAUSE_PER_SEARCH_TIME 10
#define IDLE_PAUSE_MS 100

struct state {
    struct make_room_memory memory;
    int64_t next_search_ms;
};

static void run(struct control_loop *loop, struct actions *actions)
{
    struct state *state = loop->state;
    json_auto_t *failed_writes = api_writer_failed_writes(loop->writer);
    CLEANUP_FREE char *timestamp = api_time(false);
    int64_t start_ms = now_ms();
    const struct make_room_inputs inputs = {
        .objects = loop->objects,
        .snapshot = cluster_cache_current_snapshot,
        .snapshot_context = loop->cache,
        .policy = loop->options->eviction,
        .flat = loop->claim_options->flat,
        .may_search = start_ms >= state->next_search_ms,
        .now_ms = api_time_ms(),
        .now = timestamp,
        .failed_writes = failed_writes,
        .timeline = &loop->timeline,
    };
    struct make_room_result result = make_room_decide(&inputs, &state->memory, actions);

    if (inputs.may_search)
        state->next_search_ms = now_ms() + MAX(IDLE_PAUSE_MS, PAUSE_PER_SEARCH_TIME * (now_ms() - start_ms));
    if (!inputs.may_search || result.wants_search)
        timeline_run_within(&loop->timeline, MAX(state->next_search_ms - now_ms(), 1));
    if (!result.has_plans)
        loop->not_before_ms = now_ms() + IDLE_PAUSE_MS;
}

static void clear_state(void *state)
{
    make_room_memory_clear(&((struct state *)state)->memory);
}

const struct control_loop_type make_room_loop = {
    .name = "make_room",
    .reads = KIND_BIT(KIND_POD) | KIND_BIT(KIND_NODE) | KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE) |
             KIND_BIT(KIND_NAMESPACE) | KIND_BIT(KIND_DISRUPTION_BUDGET) | KIND_BIT(KIND_QUOTA),
    .pods_wait_for_it = true,
    .state_size = sizeof(struct state),
    .run = run,
    .clear_state = clear_state,
};
