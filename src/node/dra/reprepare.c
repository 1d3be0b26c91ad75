#include "node/dra/reprepare.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/cards/prepare.h"
#include "node/dra/grant_gc.h"

/* By then the kubelet has repeated the unprepare, or a pod has got stuck. */
#define WATCH_MS 300000

struct rescue {
    struct node *node;
    struct timer *timer;
};

static int admit(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    json_t *errand = context;

    return grant_of_claim(json_at(errand, "claim"), json_string_at(errand, "node"), catalog, out, err);
}

static void on_prepared(const struct grant *grant, const struct error *failure, void *context)
{
    json_auto_t *errand = context;

    if (failure)
        log_warning("cannot prepare claim %s again: %s", json_string_at(errand, "claim.metadata.name"),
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
        prepare(node, uid, admit, on_prepared,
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
    struct rescue *rescue = context;
    CLEANUP(strings_clear) strings paths = {0};

    JSON_FOREACH(pod, json_at(list, "items"))
        JSON_FOREACH(reference, is_stuck(pod) ? json_at(pod, "spec.resourceClaims") : NULL)
            claim_path_add(&paths, pod, reference);
    VEC_FOREACH(path, &paths)
        kube_call(rescue->node->kube, KUBE_GET, *path, NULL, on_claim, rescue->node);
    if (failure || paths.count)
        rescue->node->kubelet_misled_at = now_ms();
    timer_set(rescue->timer, rescue->node->options->collect_ms);
}

static void look(void *context)
{
    struct rescue *rescue = context;
    struct node *node = rescue->node;
    CLEANUP_FREE char *path = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->options->name);

    if (now_ms() - node->kubelet_misled_at < WATCH_MS + node->options->collect_ms)
        kube_list(node->kube, path, on_pods, rescue);
    else
        timer_set(rescue->timer, node->options->collect_ms);
}

struct rescue *rescue_new(struct node *node)
{
    struct rescue *rescue = NEW(struct rescue, .node = node);

    node->kubelet_misled_at = now_ms();
    rescue->timer = timer_new(node->loop, look, rescue);
    timer_set(rescue->timer, node->options->collect_ms);
    return rescue;
}

void rescue_free(struct rescue *rescue)
{
    if (rescue)
        timer_free(rescue->timer);
    free(rescue);
}
