#include "cli/drain_request.h"
#include "view/drain_progress.h"

static struct drain_options options = {.timeout = "1m"};

static void look(const struct fleet *fleet, void *context)
{
    struct drain_order *order = context;

    if (resume_is_done(json_array_get(fleet->census.nodes, 0), fleet_host(fleet, order->node)))
        drain_order_end(order);
}

static int run(const strings *cards, struct error *err)
{
    CLEANUP(drain_order_clear) struct drain_order order = {0};
    CLEANUP(lookout_close) struct lookout lookout = {.look = look, .context = &order};

    if (drain_order_place(&options, cards, drain_value_without, &order, err) < 0 ||
        (!options.no_wait && drain_order_wait(&order, &lookout, err) < 0))
        return -1;
    if (!options.no_wait && !order.over) {
        error_format(err, 0, "the drain is lifted, but the node daemon on %s has not opened the cards yet",
                     order.node);
        return error_mend(err, "see that it runs; \"gpucarve doctor\" may say more");
    }
    say("%s %s%s%s.", order.changed ? "Resumed" : "There was nothing to resume on", order.node,
        order.value ? "; still drained: " : "", order.value ? order.value : "");
    return 0;
}

const struct command resume_command = {
    .name = "resume",
    .summary = "End a drain, so that the cards take work again",
    .operands = "[CARD...]",
    .examples = "  gpucarve resume\n"
                "  gpucarve resume gpu-2 --node gpu-node-1\n",
    .options = (const struct cli_option[]){DRAIN_OPTIONS(options), {0}},
    .run = run,
};
