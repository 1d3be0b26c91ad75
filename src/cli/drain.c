#include "base/format.h"
#include "cli/drain_request.h"
#include "cli/evictor.h"
#include "view/drain_progress.h"

#define PODS_NAMED_MOST 10

static struct drain_options options = {.timeout = "0s"};
static bool evict, force;

struct drain {
    struct drain_order order;
    struct lookout lookout;
    struct evictor *evictor; /* NULL without --evict */
    enum drain_stage stage;
    char *awaited; /* what it last said that it waits for */
};

static void drain_clear(struct drain *drain)
{
    evictor_free(drain->evictor);
    lookout_close(&drain->lookout);
    drain_order_clear(&drain->order);
    free(drain->awaited);
}

static char *words_for_awaited(const struct drain *drain, json_t *occupants, bool certain)
{
    CLEANUP(strings_clear) strings pods = {0};
    const char *key;
    json_t *pod;

    json_object_foreach(occupants, key, pod)
        strings_add(&pods, "%s", key);
    strings_sort(&pods);

    CLEANUP_FREE char *names = words_for_list(&pods, PODS_NAMED_MOST);

    if (drain->stage == DRAIN_UNHEARD)
        return xstrdup("the node daemon to answer");
    if (!pods.count)
        return xstrdup("the node daemon to let go of the driver");
    if (!certain)
        return xasprintf("whichever of these pods is on those cards to end: %s", names);
    return xasprintf("pod%s %s to end", PLURAL(pods.count), names);
}

static void look(const struct fleet *fleet, void *context)
{
    struct drain *drain = context;
    const struct host *host = fleet_host(fleet, drain->order.node);
    json_auto_t *occupants = drain_occupants(drain->order.value, host, fleet->census.waiting_pods);
    /* The API does not say which card a device plugin gave to which pod. */
    bool certain = host || drain_value_is_all(drain->order.value);
    const char *key;
    json_t *pod;

    drain->stage = drain_stage(drain->order.value, json_array_get(fleet->census.nodes, 0), host);
    if (drain->stage != DRAIN_UNHEARD && drain->stage != DRAIN_WAITING) {
        drain_order_end(&drain->order);
        return;
    }

    CLEANUP_FREE char *awaited = words_for_awaited(drain, occupants, certain);

    if (!streq(awaited, drain->awaited)) {
        say("Waiting for %s.", awaited);
        if (drain->evictor && !certain && drain->stage == DRAIN_WAITING && json_object_size(occupants))
            say("On a node that serves the device plugin API, only a drain of all cards evicts.");
    }
    replace_string(&drain->awaited, awaited);

    /* Until the cards are closed, a pod's replacement could land on them. */
    if (drain->evictor && certain && drain->stage == DRAIN_WAITING)
        json_object_foreach(occupants, key, pod)
            evictor_evict(drain->evictor, pod);
}

static int take_back(struct drain_order *order, struct error *err)
{
    CLEANUP_FREE char *asked = one_line(order->value);

    if (drain_order_withdraw(order, err) < 0)
        return error_wrap(err, "%s has no card \"%s\", and the order cannot be taken back", order->node,
                          asked);
    error_format(err, 0, "%s has no card \"%s\"%s", order->node, asked,
                 order->changed ? ", so the order is taken back" : "");
    return error_mend(err, "name a card by the index or the UUID that \"nvidia-smi -L\" shows there");
}

static void name_onlookers(const struct drain_order *order)
{
    CLEANUP(rolls_clear) struct rolls rolls = rolls_make(order->node);
    struct gathering *claims = &rolls.of[ROLL_CLAIMS];

    claims->keep = digest_onlooker_claim;
    kube_gather(order->session.kube, claims, 1);

    CLEANUP(strings_clear) strings pods = drain_onlookers(order->node, claims->items);
    CLEANUP_FREE char *names = words_for_list(&pods, PODS_NAMED_MOST);

    if (claims->failure.message)
        say("Pods that monitor or manage the cards could not be looked for: %s", claims->failure.message);
    else if (pods.count)
        say("Pod%s %s can still monitor or manage the cards, and may have NVML open, which blocks a reset or "
            "an upgrade.",
            PLURAL(pods.count), names);
}

static int run(const strings *cards, struct error *err)
{
    CLEANUP(drain_clear) struct drain drain = {.lookout = {.look = look, .context = &drain}};
    struct drain_order *order = &drain.order;

    if (force && !evict)
        return error_set(err, "--force needs --evict");
    if (evict && options.no_wait)
        return error_set(err,
                         "--evict has to wait until the cards are closed, so it cannot go with --no-wait");
    if (drain_order_place(&options, cards, drain_value_with, order, err) < 0)
        return -1;
    say("Draining %s of %s. Pods that need no GPU can still land there.",
        drain_value_is_all(order->value) ? "every card" : order->value, order->node);
    if (options.no_wait)
        return 0;
    if ((evict && evictor_new(&order->session, &options.connection, force, lookout_wake, &drain.lookout,
                              &drain.evictor, err) < 0) ||
        drain_order_wait(order, &drain.lookout, err) < 0)
        return -1;

    if (drain.stage == DRAIN_OVERRULED)
        return error_set(err, "someone else has ended the drain of %s", order->node);
    if (drain.stage == DRAIN_INVALID)
        return take_back(order, err);
    if (!order->over) {
        error_format(err, 0, "%s%s while waiting for %s", order->timed_out ? "gave up after " : "stopped",
                     order->timed_out ? options.timeout : "",
                     drain.awaited ? drain.awaited : "the API server");
        return error_mend(err, "the drain goes on; \"gpucarve resume --node %s\" ends it", order->node);
    }
    say("Drained: gpucarve has let go of the driver. Afterwards, run \"gpucarve resume --node %s\".",
        order->node);
    if (order->has_dra)
        name_onlookers(order);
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
