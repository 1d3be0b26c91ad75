/* Creates the ResourceClaimTemplates and group claims that stored pods name. */
#include "core/reconcile/claim_templates.h"

#include "controller/runtime/control_loop.h"

/* The other replicas do what the leader has left undone for this long, so that pods do not wait for an
 * election. That is safe because every replica would create the same object, and only one can succeed. */
#define STANDBY_DELAY_MS 1000

static void run(struct control_loop *loop, struct actions *actions)
{
    claim_templates_decide(loop->objects, *loop->claim_options, loop->is_leader ? 0 : STANDBY_DELAY_MS,
                           &loop->timeline, actions);
}

const struct control_loop_type claim_templates_loop = {
    .name = "claim_templates",
    .reads = KIND_BIT(KIND_POD) | KIND_BIT(KIND_TEMPLATE) | KIND_BIT(KIND_CLAIM),
    .runs_everywhere = true,
    .run = run,
};
