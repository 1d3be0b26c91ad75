/* Has the planner place each gated pod, makes its claims, and lifts its gate. */
#include "core/reconcile/placement.h"

#include "controller/runtime/control_loop.h"

#define READS                                                                                                \
    (KIND_BIT(KIND_POD) | KIND_BIT(KIND_NODE) | KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE) |       \
     KIND_BIT(KIND_QUOTA) | KIND_BIT(KIND_DEVICE_CLASS))

static void run(struct control_loop *loop, struct actions *actions)
{
    json_auto_t *failed_writes = api_writer_failed_writes(loop->writer);
    const struct placement_inputs inputs = {
        .objects = loop->objects,
        .snapshot = cluster_cache_current_snapshot,
        .snapshot_context = loop->cache,
        .mode = loop->options->placement,
        .claims = *loop->claim_options,
        .may_plan = loop->is_leader && !cluster_cache_stale_ms(loop->cache, READS),
        .failed_writes = failed_writes,
        .timeline = &loop->timeline,
    };

    placement_decide(&inputs, loop->state, actions);
}

static void clear_state(void *state)
{
    placement_memory_clear(state);
}

const struct control_loop_type placement_loop = {
    .name = "placement",
    .reads = READS,
    .runs_everywhere = true,
    .pods_wait_for_it = true,
    .state_size = sizeof(struct placement_memory),
    .run = run,
    .clear_state = clear_state,
};
