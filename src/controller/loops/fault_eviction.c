/* Evicts the pods of cards that are lost or need a reset. */
#include "core/reconcile/fault_eviction.h"

#include "controller/runtime/control_loop.h"

static bool is_enabled(const struct controller_options *options)
{
    return options->eviction.on_fault;
}

static void run(struct control_loop *loop, struct actions *actions)
{
    json_auto_t *failed_writes = api_writer_failed_writes(loop->writer);

    fault_eviction_decide(loop->objects, cluster_cache_current_snapshot(loop->cache), &loop->timeline,
                          failed_writes, actions);
}

const struct control_loop_type fault_eviction_loop = {
    .name = "fault_eviction",
    .is_enabled = is_enabled,
    .reads = KIND_BIT(KIND_POD) | KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE) |
             KIND_BIT(KIND_DISRUPTION_BUDGET),
    .pause_ms = 1000,
    .run = run,
};
