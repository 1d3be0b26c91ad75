/* Reports on each budget's quota how much of it is used. */
#include "core/reconcile/budget_use.h"

#include "controller/runtime/control_loop.h"

static void run(struct control_loop *loop, struct actions *actions)
{
    if (json_object_size(loop->objects->of[KIND_QUOTA]))
        budget_use_report(loop->objects, cluster_cache_current_snapshot(loop->cache), actions);
}

const struct control_loop_type budget_use_loop = {
    .name = "budget_use",
    .reads = KIND_BIT(KIND_QUOTA) | KIND_BIT(KIND_POD) | KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE),
    .pause_ms = 500,
    .run = run,
};
