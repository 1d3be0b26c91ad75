#include "node/dra/reprepare.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/cards/prepare.h"
#include "node/dra/grant_gc.h"

/* By then the kubelet has repeated the unprepare, or a pod has got stuck. */
#define WATCH_MS 300000

struct reprepare {
    struct node *node;
    struct timer *timer;
};

static int make_grant(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    json_t *pending = context;

    return grant_of_claim(json_at(pending, "claim"), json_string_at(pending, "node"), catalog, out, err);
}

static void on_prepared(const struct grant *grant, const struct error *failure, void *context)
{
    json_auto_t *pending = context;

    if (failure)
        log_warning("cannot prepare claim %s again: %s", json_string_at(pending, "claim.metadata.name"),
                    failure->message);
    else
        log_info("prepared claim %s/%s again, for pods that the kubelet had let through", grant->namespace,
                 grant->name);
}

static void on_claim(json_t *claim, UNUSED const struct error *failure, void *context)
{
    struct node *node = context;
    const char *uid = json_string_at(claim, "metadata.uid");

    if (uid && json_at(claim, "status.allocation") && !node_grant(node, uid))
        prepare(node, uid, make_grant, on_prepared,
                json_build("{s:O,s:s}", "claim", claim, "node", node->options->name));
}

/* The kubelet creates a container only once it takes every claim of the pod as prepared. */
static bool is_stuck(const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(status, json_at(pod, lists[i]))
            if (streq(json_string_at(status, "state.waiting.reason"), "CreateContainerError"))
                return !json_at(pod, "metadata.deletionTimestamp");
    return false;
}

/* Only a claim that pods name themselves can be shared. */
static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;
    CLEANUP(strings_clear) strings paths = {0};

    JSON_FOREACH(pod, json_at(list, "items"))
        JSON_FOREACH(reference, is_stuck(pod) ? json_at(pod, "spec.resourceClaims") : NULL)
            claim_path_add(&paths, pod, reference);
    VEC_FOREACH(path, &paths)
        kube_call(reprepare->node->kube, KUBE_GET, *path, NULL, on_claim, reprepare->node);
    if (failure || paths.count)
        reprepare->node->kubelet_misled_at = now_ms();
    timer_set(reprepare->timer, reprepare->node->options->collect_ms);
}

static void poll_driver(void *context)
{
    struct reprepare *reprepare = context;
    struct node *node = reprepare->node;
    CLEANUP_FREE char *path = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->options->name);

    if (now_ms() - node->kubelet_misled_at < WATCH_MS + node->options->collect_ms)
        kube_list(node->kube, path, on_pods, reprepare);
    else
        timer_set(reprepare->timer, node->options->collect_ms);
}

struct reprepare *reprepare_new(struct node *node)
{
    struct reprepare *reprepare = NEW(struct reprepare, .node = node);

    node->kubelet_misled_at = now_ms();
    reprepare->timer = timer_new(node->loop, poll_driver, reprepare);
    timer_set(reprepare->timer, node->options->collect_ms);
    return reprepare;
}

void reprepare_free(struct reprepare *reprepare)
{
    if (reprepare)
        timer_free(reprepare->timer);
    free(reprepare);
}
