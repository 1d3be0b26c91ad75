/* Keeps a placeholder pod for each new node that the waiting GPU pods need. docs/autoscalers.md says why. */
#include "core/reconcile/placeholders.h"

#include "controller/runtime/control_loop.h"

/* Runs keep a steady pace, which also gathers a burst of pods into one count. */
#define TICK_MS 1000

static bool is_enabled(const struct controller_options *options)
{
    return options->placeholders.kinds.count;
}

static void run(struct control_loop *loop, struct actions *actions)
{
    placeholders_decide(&(struct placeholder_inputs){.options = &loop->options->placeholders,
                                                     .objects = loop->objects,
                                                     .namespace = loop->options->namespace,
                                                     .owners = loop->owners,
                                                     .timeline = &loop->timeline},
                        actions);
    timeline_run_within(&loop->timeline, TICK_MS);
}

const struct control_loop_type placeholders_loop = {
    .name = "placeholders",
    .is_enabled = is_enabled,
    .reads = KIND_BIT(KIND_POD) | KIND_BIT(KIND_NODE),
    .pause_ms = TICK_MS,
    .run = run,
};
