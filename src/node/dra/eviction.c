#include "node/dra/eviction.h"

#include "core/ledger/grant.h"

#include <sys/queue.h>

/* A pod that is being read, to learn whether it has a controller. */
struct eviction {
    LIST_ENTRY(eviction) link;
    const struct node_env *env;
    char *path, *uid;
};

struct evictions {
    const struct node_env *env;
    LIST_HEAD(, eviction) open;
};

static void eviction_free(struct eviction *eviction)
{
    LIST_REMOVE(eviction, link);
    free(eviction->path);
    free(eviction->uid);
    free(eviction);
}

static bool has_controller(const json_t *pod)
{
    JSON_FOREACH(owner, json_at(pod, "metadata.ownerReferences"))
        if (json_true_at(owner, "controller"))
            return true;
    return false;
}

static void on_pod(json_t *pod, UNUSED const struct error *failure, void *context)
{
    struct eviction *eviction = context;
    CLEANUP_FREE char *path = xasprintf("%s/eviction", eviction->path);

    if (has_controller(pod) && streq(json_string_at(pod, "metadata.uid"), eviction->uid) &&
        streq(json_string_at(pod, "spec.nodeName"), eviction->env->options->name))
        kube_call(eviction->env->kube, KUBE_POST, path,
                  json_build("{s:s,s:s,s:{s:O},s:{s:{s:O}}}", "apiVersion", "policy/v1", "kind", "Eviction",
                             "metadata", "name", json_at(pod, "metadata.name"), "deleteOptions",
                             "preconditions", "uid", json_at(pod, "metadata.uid")),
                  NULL, NULL);
    eviction_free(eviction);
}

void evict_pods_of_claim(struct evictions *evictions, json_t *claim, const char *why)
{
    CLEANUP(grant_clear)
    struct grant users = {.namespace = xstrdup(json_string_at(claim, "metadata.namespace"))};
    CLEANUP_FREE char *message = xasprintf(
        "%s. The pod is evicted if a controller will replace it; otherwise delete it and make it again", why);

    grant_set_pods(&users, claim);
    node_notify_pods(evictions->env, &users, true, "OfferGone", message);
    VEC_FOREACH(pod, &users.pods) {
        struct eviction *eviction =
            NEW(struct eviction, .env = evictions->env, .uid = xstrdup(pod->uid),
                .path = kube_path("/api/v1/namespaces/%s/pods/%s", users.namespace, pod->name));

        LIST_INSERT_HEAD(&evictions->open, eviction, link);
        kube_call(evictions->env->kube, KUBE_GET, eviction->path, NULL, on_pod, eviction);
    }
}

struct evictions *evictions_new(const struct node_env *env)
{
    return NEW(struct evictions, .env = env);
}

void evictions_free(struct evictions *evictions)
{
    while (evictions && !LIST_EMPTY(&evictions->open))
        eviction_free(LIST_FIRST(&evictions->open));
    free(evictions);
}
