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
        log_info("prepared claim %s/%s again, since a pod still needs it", grant->namespace, grant->name);
}

static bool lacks_grant(const struct node_state *node, json_t *claim)
{
    const char *uid = json_string_at(claim, "metadata.uid");

    return uid && claim_is_in_use(claim) && !grant_table_find(&node->grants, uid);
}

/* The kubelet may not report a pod's sandbox until the image is pulled, which can take longer than the watch
 * lasts. Only then does it show whether the kubelet will prepare this claim. */
static void on_claim_of_starting_pod(json_t *claim, UNUSED const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;

    if (lacks_grant(reprepare->node, claim))
        reprepare_watch(reprepare);
}

/* A container can fail to be created for other reasons too. Only a missing grant is a reason to go on
 * watching. */
static void on_claim(json_t *claim, UNUSED const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;
    const struct node_state *node = reprepare->node;

    if (!lacks_grant(node, claim))
        return;
    reprepare_watch(reprepare);
    prepare(reprepare->preparer, json_string_at(claim, "metadata.uid"), make_grant, on_prepared,
            json_build("{s:O,s:s}", "claim", claim, "node", node->env->options->name));
}

static bool waits_with_reason(const json_t *pod, const char *reason)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(status, json_at(pod, lists[i]))
            if (streq(json_string_at(status, "state.waiting.reason"), reason))
                return !json_at(pod, "metadata.deletionTimestamp");
    return false;
}

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct reprepare *reprepare = context;
    CLEANUP(strings_clear) strings paths = {0}, starting = {0};

    /* The kubelet creates a container only when it believes that all the pod's claims are prepared. A missing
     * CDI spec then shows as CreateContainerError. */
    JSON_FOREACH(pod, json_at(list, "items"))
        if (waits_with_reason(pod, "CreateContainerError"))
            claim_paths_of_pod(pod, &paths);
        else if (waits_with_reason(pod, "ContainerCreating") || waits_with_reason(pod, "PodInitializing"))
            claim_paths_of_pod(pod, &starting);
    VEC_FOREACH(path, &starting)
        kube_call(reprepare->node->env->kube, KUBE_GET, *path, NULL, on_claim_of_starting_pod, reprepare);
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
