#include "node/dra/reprepare.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/dra/claims.h"

struct reprepare {
    struct node_state *node;
    struct preparer *preparer;
    struct timer *timer;
    int64_t watch_began_ms;
};

static int make_grant(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    json_t *request = context;

    return grant_of_claim(json_at(request, "claim"), json_string_at(request, "node"), catalog, out, err);
}

static void on_prepared(const struct grant *grant, const struct error *failure, void *context)
{
    json_auto_t *request = context;

    if (failure)
        log_warning("cannot prepare claim %s again: %s", json_string_at(request, "claim.metadata.name"),
                    failure->message);
    else
        log_info("prepared claim %s/%s again, for pods that the kubelet had let through", grant->namespace,
                 grant->name);
}

/* A container can fail to be created for other reasons too. Only a missing grant is a reason to go on
 * watching. */
static void on_claim(json_t *claim, UNUSED const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;
    const struct node_state *node = reprepare->node;
    const char *uid = json_string_at(claim, "metadata.uid");

    if (!uid || !claim_is_in_use(claim) || grant_table_find(&node->grants, uid))
        return;
    reprepare_watch(reprepare);
    prepare(reprepare->preparer, uid, make_grant, on_prepared,
            json_build("{s:O,s:s}", "claim", claim, "node", node->env->options->name));
}

/* The kubelet creates a container only when it believes that all the pod's claims are prepared. A missing CDI
 * spec then shows as CreateContainerError. */
static bool is_stuck(const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(status, json_at(pod, lists[i]))
            if (streq(json_string_at(status, "state.waiting.reason"), "CreateContainerError"))
                return !json_at(pod, "metadata.deletionTimestamp");
    return false;
}

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;
    CLEANUP(strings_clear) strings paths = {0};

    JSON_FOREACH(pod, json_at(list, "items"))
        if (is_stuck(pod))
            claim_paths_of_pod(pod, &paths);
    VEC_FOREACH(path, &paths)
        kube_call(reprepare->node->env->kube, KUBE_GET, *path, NULL, on_claim, reprepare);
    if (failure)
        reprepare_watch(reprepare);
    timer_set(reprepare->timer, reprepare->node->env->options->collect_ms);
}

static void on_timer(void *context)
{
    struct reprepare *reprepare = context;
    struct node_state *node = reprepare->node;
    CLEANUP_FREE char *path =
        kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->env->options->name);

    if (now_ms() - reprepare->watch_began_ms <
        node->env->options->stuck_pod_watch_ms + node->env->options->collect_ms)
        kube_list(node->env->kube, path, on_pods, reprepare);
    else
        timer_set(reprepare->timer, node->env->options->collect_ms);
}

void reprepare_watch(struct reprepare *reprepare)
{
    reprepare->watch_began_ms = now_ms();
}

struct reprepare *reprepare_new(struct node_state *node, struct preparer *preparer)
{
    struct reprepare *reprepare = NEW(struct reprepare, .node = node, .preparer = preparer);

    reprepare_watch(reprepare);
    reprepare->timer = timer_new(node->env->loop, on_timer, reprepare);
    timer_set(reprepare->timer, node->env->options->collect_ms);
    return reprepare;
}

void reprepare_free(struct reprepare *reprepare)
{
    if (reprepare)
        timer_free(reprepare->timer);
    free(reprepare);
}
