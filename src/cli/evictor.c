#include "cli/evictor.h"

#include "cli/drain_request.h"

/* A disruption budget refuses with a 429, which the client retries until its deadline. The deadline is short,
 * so that the user soon sees the refusal. */
#define DEADLINE_MS 2000
#define RETRY_MS 1000

struct eviction {
    struct evictor *evictor;
    json_t *pod;
    char *path;
    bool settled;    /* a call is open, or there is nothing more to do */
    bool unanswered; /* an eviction was sent, and may have taken effect */
    int64_t retry_at_ms;
    char *complaint; /* the last one that was printed */
};

struct evictor {
    struct kube *kube;
    bool force;
    struct timer *retry;
    VEC(struct eviction *) evictions;
};

#define POD_NAME(eviction)                                                                                   \
    json_string_at((eviction)->pod, "namespace"), json_string_at((eviction)->pod, "name")

/* Returns whether there was a failure. A pod that is already gone is not one. */
static bool handle_failure(struct eviction *eviction, const struct error *failure)
{
    if (!failure)
        return false;
    if (failure->code == HTTP_STATUS_NOT_FOUND)
        return true;

    const char *complaint =
        failure->code == HTTP_STATUS_TOO_MANY_REQUESTS && strstr(failure->message, "budget")
            ? "its disruption budget does not allow it"
            : failure->message;

    if (!streq(complaint, eviction->complaint))
        say("Cannot evict pod %s/%s yet: %s.", POD_NAME(eviction), complaint);
    replace_string(&eviction->complaint, complaint);
    eviction->settled = false;
    eviction->retry_at_ms = now_ms() + RETRY_MS;
    timer_set(eviction->evictor->retry, RETRY_MS);
    return true;
}

static void on_evicted(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct eviction *eviction = context;

    eviction->unanswered |= failure && !failure->code;
    if (!handle_failure(eviction, failure))
        say("Evicted pod %s/%s.", POD_NAME(eviction));
}

static bool has_controller(const json_t *pod)
{
    JSON_FOREACH(owner, json_at(pod, "metadata.ownerReferences"))
        if (json_true_at(owner, "controller"))
            return true;
    return false;
}

static void on_pod(json_t *pod, const struct error *failure, void *context)
{
    struct eviction *eviction = context;
    json_t *uid = json_at(eviction->pod, "uid");
    bool leaving = failure ? failure->code == HTTP_STATUS_NOT_FOUND
                           : !json_equal(json_at(pod, "metadata.uid"), uid) ||
                                 json_at(pod, "metadata.deletionTimestamp");

    if (leaving && eviction->unanswered)
        say("Evicted pod %s/%s.", POD_NAME(eviction));
    if (leaving || handle_failure(eviction, failure))
        return;
    if (!eviction->evictor->force && !has_controller(pod)) {
        say("Not evicting pod %s/%s, since no controller would replace it; --force does.",
            POD_NAME(eviction));
        return;
    }

    CLEANUP_FREE char *path = xasprintf("%s/eviction", eviction->path);

    kube_call(eviction->evictor->kube, KUBE_POST, path,
              json_build("{s:s, s:s, s:{s:s, s:s}, s:{s:{s:O}}}", "apiVersion", "policy/v1", "kind",
                         "Eviction", "metadata", "namespace", json_string_at(eviction->pod, "namespace"),
                         "name", json_string_at(eviction->pod, "name"), "deleteOptions", "preconditions",
                         "uid", uid),
              on_evicted, eviction);
}

static struct eviction *eviction_of(struct evictor *evictor, json_t *pod)
{
    VEC_FOREACH(eviction, &evictor->evictions)
        if (json_equal((*eviction)->pod, pod))
            return *eviction;

    struct eviction *eviction = NEW(struct eviction, .evictor = evictor, .pod = json_incref(pod));

    eviction->path = kube_path("/api/v1/namespaces/%s/pods/%s", POD_NAME(eviction));
    return *VEC_PUSH(&evictor->evictions, eviction);
}

void evictor_evict(struct evictor *evictor, json_t *pod)
{
    struct eviction *eviction = eviction_of(evictor, pod);

    if (eviction->settled)
        return;
    if (now_ms() < eviction->retry_at_ms) {
        timer_set_by(evictor->retry, eviction->retry_at_ms - now_ms());
        return;
    }
    eviction->settled = true;
    kube_call(evictor->kube, KUBE_GET, eviction->path, NULL, on_pod, eviction);
}

int evictor_new(const struct cluster_client *client, const struct cluster_options *connection, bool force,
                void (*retry)(void *context), void *context, struct evictor **out, struct error *err)
{
    struct kube *kube;

    if (kube_new(client->loop, connection->kubeconfig, connection->context, &kube, err) < 0)
        return -1;
    kube_set_deadline(kube, DEADLINE_MS);
    *out =
        NEW(struct evictor, .kube = kube, .force = force, .retry = timer_new(client->loop, retry, context));
    return 0;
}

void evictor_free(struct evictor *evictor)
{
    if (!evictor)
        return;
    kube_free(evictor->kube);
    timer_free(evictor->retry);
    VEC_FOREACH(eviction, &evictor->evictions) {
        json_decref((*eviction)->pod);
        free((*eviction)->path);
        free((*eviction)->complaint);
        free(*eviction);
    }
    VEC_FREE(&evictor->evictions);
    free(evictor);
}
