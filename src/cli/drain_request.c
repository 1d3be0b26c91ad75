#include "cli/drain_request.h"

#include "cli/duration.h"
#include "core/card/drain.h"
#include "core/cluster/trimmed_objects.h"
#include "view/drain_progress.h"

#include <stdio.h>

/* The kubelet writes to the node too, so a conflict or two are to be expected. */
#define TRIES_MAX 20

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

static int try_to_annotate(struct drain_request *request, const struct cluster_node *node,
                           const strings *cards, drain_value_fn *decide, struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", request->node);
    json_auto_t *object = NULL;

    free(TAKE(request->value));
    if (cluster_client_get_node(&request->client, request->node, &object, err) < 0 ||
        decide(object_annotation(object, DRAIN_ANNOTATION), node, cards, &request->value, err) < 0)
        return -1;
    replace_string(&request->before, object_annotation(object, DRAIN_ANNOTATION));
    request->changed = !streq(request->value, request->before);
    if (!request->changed)
        return 0;

    json_t *annotations = json_build("{s:s?}", DRAIN_ANNOTATION, request->value);

    /* Remove the answer to an earlier drain, so that it is not mistaken for the answer to this one. */
    if (decide == drain_value_with)
        json_object_set_new(annotations, DRAIN_STATE_ANNOTATION, json_null());
    return kube_call_now(request->client.kube, KUBE_MERGE_PATCH, path,
                         json_build("{s:{s:O?, s:o}}", "metadata", "resourceVersion",
                                    json_at(object, "metadata.resourceVersion"), "annotations", annotations),
                         NULL, err);
}

static int annotate(struct drain_request *request, const struct cluster_node *node, const strings *cards,
                    drain_value_fn *decide, struct error *err)
{
    for (unsigned tries = 1; try_to_annotate(request, node, cards, decide, err) < 0; tries++)
        if (err->code != HTTP_STATUS_CONFLICT || tries == TRIES_MAX)
            return -1;
    error_clear(err);
    return 0;
}

int drain_request_place(const struct drain_options *options, const strings *cards, drain_value_fn *decide,
                        struct drain_request *out, struct error *err)
{
    out->node = options->node ? xstrdup(options->node) : own_node_name();
    if (duration_parse("timeout", options->timeout, 0, &out->timeout_s, err) < 0 ||
        cluster_client_open(&options->connection, &out->client, err) < 0)
        return -1;

    CLEANUP(object_lists_clear) struct object_lists lists = object_lists_make(out->node);

    kube_list_many(out->client.kube, &lists.of[OBJECTS_RESOURCE_SLICES], 1);
    out->has_dra = lists.of[OBJECTS_RESOURCE_SLICES].failure.code != HTTP_STATUS_NOT_FOUND;
    if (out->has_dra && object_lists_check(&lists, OBJECTS_RESOURCE_SLICES, err) < 0)
        return -1;

    CLEANUP(snapshot_clear) struct snapshot snapshot = object_lists_to_snapshot(&lists);

    return annotate(out, snapshot_node(&snapshot, out->node), cards, decide, err);
}

int drain_request_withdraw(struct drain_request *request, struct error *err)
{
    CLEANUP(strings_clear) strings added = drain_value_added(request->before, request->value);

    return added.count ? annotate(request, NULL, &added, drain_value_without, err) : 0;
}

void drain_request_clear(struct drain_request *request)
{
    cluster_client_close(&request->client);
    free(request->node);
    free(request->value);
    free(request->before);
}

void drain_request_end(struct drain_request *request)
{
    request->over = true;
    event_base_loopbreak(request->client.loop);
}

static void on_timeout(void *context)
{
    struct drain_request *request = context;

    request->timed_out = true;
    event_base_loopbreak(request->client.loop);
}

int drain_request_wait(struct drain_request *request, struct cluster_watch *watch, struct error *err)
{
    CLEANUP(object_lists_clear) struct object_lists lists = object_lists_make(request->node);
    CLEANUP_FREE char *pods = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", request->node);

    lists.of[OBJECTS_WAITING_PODS] = (struct kube_listing){.path = pods, .keep = trim_plugin_pod};
    if (!request->has_dra)
        lists.of[OBJECTS_RESOURCE_SLICES].path = lists.of[OBJECTS_CLAIMS].path = NULL;
    if (cluster_watch_open(watch, &request->client, &lists, err) < 0 ||
        object_lists_check(&lists, OBJECTS_NODES, err) < 0)
        return -1;

    struct timer *deadline = timer_new(request->client.loop, on_timeout, request);

    if (request->timeout_s)
        timer_set(deadline, 1000 * request->timeout_s);
    loop_run(request->client.loop);
    timer_free(deadline);
    return 0;
}
