#include "controller/loops/leader_loops.h"

#include "base/log.h"

#include <limits.h>
#include <unistd.h>

#define RETRY_MS 2000

struct duties {
    struct event_base *loop;
    const struct controller_options *options;
    struct leader *leader;
    struct timer *retry;

    /* Of one term. It has a client of its own, so that its open calls end with it, and its watches are new.
     */
    struct kube *kube;
    json_t *owners;
    struct fabric *fabric;
    struct placeholders *placeholders;
};

static void end_term(struct duties *duties)
{
    timer_cancel(duties->retry);
    fabric_free(TAKE(duties->fabric));
    placeholders_free(TAKE(duties->placeholders));
    json_decref(TAKE(duties->owners));
    kube_free(TAKE(duties->kube));
}

static void start_work(struct duties *duties)
{
    const struct controller_options *options = duties->options;

    if (options->fabric.program)
        duties->fabric =
            fabric_new(duties->loop, duties->kube, duties->leader, &options->fabric, duties->owners);
    if (options->placeholders.kinds.count)
        duties->placeholders = placeholders_new(duties->loop, duties->kube, options->namespace,
                                                &options->placeholders, duties->owners);
}

static void try_later(struct duties *duties, const struct error *failure)
{
    log_warning("cannot start the leader's work: %s", failure->message);
    timer_set(duties->retry, RETRY_MS);
}

static void on_owner(json_t *role, const struct error *failure, void *context)
{
    struct duties *duties = context;

    if (failure) {
        try_later(duties, failure);
        return;
    }
    duties->owners = json_build("[{s:s,s:s,s:O?,s:O?}]", "apiVersion", "rbac.authorization.k8s.io/v1", "kind",
                                "ClusterRole", "name", json_at(role, "metadata.name"), "uid",
                                json_at(role, "metadata.uid"));
    start_work(duties);
}

static void begin_anew(void *context)
{
    struct duties *duties = context;
    const char *owner = duties->options->owner_cluster_role;
    CLEANUP_FREE char *path =
        owner ? kube_path("/apis/rbac.authorization.k8s.io/v1/clusterroles/%s", owner) : NULL;
    ERROR(err);

    end_term(duties);
    if (!leader_leads(duties->leader))
        return;
    if (kube_new(duties->loop, duties->options->kubeconfig, NULL, &duties->kube, &err) < 0)
        try_later(duties, &err);
    else if (owner)
        kube_call(duties->kube, KUBE_GET, path, NULL, on_owner, duties);
    else
        start_work(duties);
}

struct duties *duties_new(struct event_base *loop, struct kube *kube,
                          const struct controller_options *options)
{
    char host[HOST_NAME_MAX + 1] = "";

    if (!options->fabric.program && !options->placeholders.kinds.count)
        return NULL;
    gethostname(host, HOST_NAME_MAX);

    /* Two processes on one host cannot listen on one port. */
    CLEANUP_FREE char *identity = xasprintf("%s/%s", host, options->listen);
    struct duties *duties = NEW(struct duties, .loop = loop, .options = options);

    duties->retry = timer_new(loop, begin_anew, duties);
    duties->leader =
        leader_new(loop, kube, options->namespace, identity, options->lease_ms, begin_anew, duties);
    return duties;
}

void duties_free(struct duties *duties)
{
    if (!duties)
        return;
    end_term(duties);
    leader_free(duties->leader);
    timer_free(duties->retry);
    free(duties);
}
