#include "cli/drain_request.h"

#include "cli/duration.h"
#include "core/card/drain.h"
#include "core/cluster/trimmed_objects.h"
#include "view/drain_progress.h"

#include <stdio.h>

/* The kubelet writes to the node too, so a conflict or two are to be expected. */
#define TRIES_MOST 20

void say(const char *format, ...)
{
    CLEANUP(text_clear) struct text text = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&text, format, args);
    va_end(args);

    CLEANUP_FREE char *line = one_line(text.data);

    puts(line);
    fflush(stdout);
}

static int try_to_annotate(struct drain_order *order, const struct host *host, const strings *cards,
                           drain_value_fn *decide, struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", order->node);
    json_auto_t *node = NULL;

    free(TAKE(order->value));
    if (session_get_node(&order->session, order->node, &node, err) < 0 ||
        decide(object_annotation(node, DRAIN_ANNOTATION), host, cards, &order->value, err) < 0)
        return -1;
    replace_string(&order->before, object_annotation(node, DRAIN_ANNOTATION));
    order->changed = !streq(order->value, order->before);
    if (!order->changed)
        return 0;

    json_t *annotations = json_build("{s:s?}", DRAIN_ANNOTATION, order->value);

    /* An answer that is left from an earlier drain must not pass for this one's. */
    if (decide == drain_value_with)
        json_object_set_new(annotations, DRAIN_STATE_ANNOTATION, json_null());
    return kube_call_now(order->session.kube, KUBE_MERGE_PATCH, path,
                         json_build("{s:{s:O?, s:o}}", "metadata", "resourceVersion",
                                    json_at(node, "metadata.resourceVersion"), "annotations", annotations),
                         NULL, err);
}

static int annotate(struct drain_order *order, const struct host *host, const strings *cards,
                    drain_value_fn *decide, struct error *err)
{
    for (unsigned tries = 1; try_to_annotate(order, host, cards, decide, err) < 0; tries++)
        if (err->code != HTTP_STATUS_CONFLICT || tries == TRIES_MOST)
            return -1;
    error_clear(err);
    return 0;
}

int drain_order_place(const struct drain_options *options, const strings *cards, drain_value_fn *decide,
                      struct drain_order *out, struct error *err)
{
    out->node = options->node ? xstrdup(options->node) : own_node_name();
    if (duration_parse("timeout", options->timeout, 0, &out->timeout_s, err) < 0 ||
        session_open(&options->connection, &out->session, err) < 0)
        return -1;

    CLEANUP(rolls_clear) struct rolls rolls = rolls_make(out->node);

    kube_gather(out->session.kube, &rolls.of[ROLL_RESOURCE_SLICES], 1);
    out->has_dra = rolls.of[ROLL_RESOURCE_SLICES].failure.code != HTTP_STATUS_NOT_FOUND;
    if (out->has_dra && rolls_check(&rolls, ROLL_RESOURCE_SLICES, err) < 0)
        return -1;

    CLEANUP(fleet_clear) struct fleet fleet = rolls_to_fleet(&rolls);

    return annotate(out, fleet_host(&fleet, out->node), cards, decide, err);
}

int drain_order_withdraw(struct drain_order *order, struct error *err)
{
    CLEANUP(strings_clear) strings added = drain_value_added(order->before, order->value);

    return added.count ? annotate(order, NULL, &added, drain_value_without, err) : 0;
}

void drain_order_clear(struct drain_order *order)
{
    session_close(&order->session);
    free(order->node);
    free(order->value);
    free(order->before);
}

void drain_order_end(struct drain_order *order)
{
    order->over = true;
    event_base_loopbreak(order->session.loop);
}

static void on_timeout(void *context)
{
    struct drain_order *order = context;

    order->timed_out = true;
    event_base_loopbreak(order->session.loop);
}

int drain_order_wait(struct drain_order *order, struct lookout *lookout, struct error *err)
{
    CLEANUP(rolls_clear) struct rolls rolls = rolls_make(order->node);
    CLEANUP_FREE char *pods = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", order->node);

    rolls.of[ROLL_WAITING_PODS] = (struct gathering){.path = pods, .keep = digest_plugin_pod};
    if (!order->has_dra)
        rolls.of[ROLL_RESOURCE_SLICES].path = rolls.of[ROLL_CLAIMS].path = NULL;
    if (lookout_open(lookout, &order->session, &rolls, err) < 0 || rolls_check(&rolls, ROLL_NODES, err) < 0)
        return -1;

    struct timer *deadline = timer_new(order->session.loop, on_timeout, order);

    if (order->timeout_s)
        timer_set(deadline, 1000 * order->timeout_s);
    loop_run(order->session.loop);
    timer_free(deadline);
    return 0;
}
