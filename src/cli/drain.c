#include "base/format.h"
#include "cli/drain_request.h"
#include "cli/evictor.h"
#include "view/drain_progress.h"

#define PODS_NAMED_MAX 10

static struct drain_options options = {.timeout = "0s"};
static bool evict, force;

struct drain {
    struct drain_request request;
    struct cluster_watch watch;
    struct evictor *evictor; /* NULL without --evict */
    enum drain_stage stage;
    char *awaited; /* what it last said that it waits for */
};

static void drain_clear(struct drain *drain)
{
    evictor_free(drain->evictor);
    cluster_watch_close(&drain->watch);
    drain_request_clear(&drain->request);
    free(drain->awaited);
}

static char *format_awaited(const struct drain *drain, json_t *users, bool certain)
{
    CLEANUP(strings_clear) strings pods = {0};
    const char *key;
    json_t *pod;

    json_object_foreach(users, key, pod)
        strings_add(&pods, "%s", key);
    strings_sort(&pods);

    CLEANUP_FREE char *names = format_list(&pods, PODS_NAMED_MAX);

    if (drain->stage == DRAIN_UNANSWERED)
        return xstrdup("the node daemon to answer");
    if (!pods.count)
        return xstrdup("the node daemon to let go of the driver");
    if (!certain)
        return xasprintf("whichever of these pods is on those cards to end: %s", names);
    return xasprintf("pod%s %s to end", PLURAL(pods.count), names);
}

static void on_snapshot(const struct snapshot *snapshot, void *context)
{
    struct drain *drain = context;
    const struct cluster_node *node = snapshot_node(snapshot, drain->request.node);
    json_auto_t *users = drain_card_users(drain->request.value, node, snapshot->objects.waiting_pods);
    /* The API does not say which card a device plugin gave to which pod. */
    bool certain = node || drain_value_is_all(drain->request.value);
    const char *key;
    json_t *pod;

    drain->stage = drain_stage(drain->request.value, json_array_get(snapshot->objects.nodes, 0), node);
    if (drain->stage != DRAIN_UNANSWERED && drain->stage != DRAIN_WAITING) {
        drain_request_end(&drain->request);
        return;
    }

    CLEANUP_FREE char *awaited = format_awaited(drain, users, certain);

    if (!streq(awaited, drain->awaited)) {
        say("Waiting for %s.", awaited);
        if (drain->evictor && !certain && drain->stage == DRAIN_WAITING && json_object_size(users))
            say("On a node that serves the device plugin API, only a drain of all cards evicts.");
    }
    replace_string(&drain->awaited, awaited);

    /* Until the cards are closed, a pod's replacement could land on them. */
    if (drain->evictor && certain && drain->stage == DRAIN_WAITING)
        json_object_foreach(users, key, pod)
            evictor_evict(drain->evictor, pod);
}

static int withdraw(struct drain_request *request, struct error *err)
{
    CLEANUP_FREE char *asked = one_line(request->value);

    if (drain_request_withdraw(request, err) < 0)
        return error_wrap(err, "%s has no card \"%s\", and the drain cannot be withdrawn", request->node,
                          asked);
    error_format(err, 0, "%s has no card \"%s\"%s", request->node, asked,
                 request->changed ? ", so the drain is withdrawn" : "");
    return error_hint(err, "name a card by the index or the UUID that \"nvidia-smi -L\" shows there");
}

static void name_admin_pods(const struct drain_request *request)
{
    CLEANUP(object_lists_clear) struct object_lists lists = object_lists_make(request->node);
    struct kube_listing *claims = &lists.of[OBJECTS_CLAIMS];

    claims->keep = trim_admin_claim;
    kube_list_many(request->client.kube, claims, 1);

    CLEANUP(strings_clear) strings pods = drain_admin_pods(request->node, claims->items);
    CLEANUP_FREE char *names = format_list(&pods, PODS_NAMED_MAX);

    if (claims->failure.message)
        say("Pods that monitor or manage the cards could not be looked for: %s", claims->failure.message);
    else if (pods.count)
        say("Pod%s %s can still monitor or manage the cards, and may have NVML open, which blocks a reset or "
            "an upgrade.",
            PLURAL(pods.count), names);
}

static int run(const strings *cards, struct error *err)
{
    CLEANUP(drain_clear) struct drain drain = {.watch = {.on_snapshot = on_snapshot, .context = &drain}};
    struct drain_request *request = &drain.request;

    if (force && !evict)
        return error_set(err, "--force needs --evict");
    if (evict && options.no_wait)
        return error_set(err,
                         "--evict has to wait until the cards are closed, so it cannot go with --no-wait");
    if (drain_request_place(&options, cards, drain_value_with, request, err) < 0)
        return -1;
    say("Draining %s of %s. Pods that need no GPU can still land there.",
        drain_value_is_all(request->value) ? "every card" : request->value, request->node);
    if (options.no_wait)
        return 0;
    if ((evict && evictor_new(&request->client, &options.connection, force, cluster_watch_wake, &drain.watch,
                              &drain.evictor, err) < 0) ||
        drain_request_wait(request, &drain.watch, err) < 0)
        return -1;

    if (drain.stage == DRAIN_CANCELLED)
        return error_set(err, "someone else has ended the drain of %s", request->node);
    if (drain.stage == DRAIN_INVALID)
        return withdraw(request, err);
    if (!request->over) {
        error_format(err, 0, "%s%s while waiting for %s", request->timed_out ? "gave up after " : "stopped",
                     request->timed_out ? options.timeout : "",
                     drain.awaited ? drain.awaited : "the API server");
        return error_hint(err, "the drain goes on; \"gpucarve resume --node %s\" ends it", request->node);
    }
    say("Drained: gpucarve has let go of the driver. Afterwards, run \"gpucarve resume --node %s\".",
        request->node);
    if (request->has_dra)
        name_admin_pods(request);
    return 0;
}

const struct command drain_command = {
    .name = "drain",
    .summary = "Empty a node's cards, and let go of the driver for a reset or an upgrade",
    .operands = "[CARD...]",
    .examples = "  gpucarve drain\n"
                "  gpucarve drain gpu-2 gpu-3 --node gpu-node-1 --evict --timeout 10m\n",
    .options =
        (const struct cli_option[]){
            {"evict", NULL, "Evict the pods, as far as their disruption budgets allow", .flag = &evict},
            {"force", NULL, "Also those that no controller would replace", .flag = &force},
            DRAIN_OPTIONS(options),
            {0},
        },
    .run = run,
};
