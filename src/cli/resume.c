#include "cli/drain_request.h"
#include "view/drain_progress.h"

static struct drain_options options = {.timeout = "1m"};

static void on_snapshot(const struct snapshot *snapshot, void *context)
{
    struct drain_request *request = context;

    if (resume_is_done(json_array_get(snapshot->objects.nodes, 0), snapshot_node(snapshot, request->node)))
        drain_request_end(request);
}

static int run(const strings *cards, struct error *err)
{
    CLEANUP(drain_request_clear) struct drain_request request = {0};
    CLEANUP(cluster_watch_close)
    struct cluster_watch watch = {.on_snapshot = on_snapshot, .context = &request};

    if (drain_request_place(&options, cards, drain_value_without, &request, err) < 0 ||
        (!options.no_wait && drain_request_wait(&request, &watch, err) < 0))
        return -1;
    if (!options.no_wait && !request.over) {
        error_format(err, 0, "the drain is lifted, but the node daemon on %s has not opened the cards yet",
                     request.node);
        return error_hint(err, "see that it runs; \"gpucarve doctor\" may say more");
    }
    say("%s %s%s%s.", request.changed ? "Resumed" : "There was nothing to resume on", request.node,
        request.value ? "; still drained: " : "", request.value ? request.value : "");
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
