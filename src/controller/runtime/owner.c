#include "controller/runtime/owner.h"

#include "base/log.h"

#define POLL_MS 30000

struct owner {
    struct kube *kube;
    const char *name;
    json_t *references;
    struct timer *timer;
    unsigned failures;
    void (*changed)(void *context);
    void *context;
};

static void on_role(json_t *role, const struct error *failure, void *context)
{
    struct owner *owner = context;

    if (failure)
        log_warning("cannot read ClusterRole %s, the owner of the webhook and the classes: %s", owner->name,
                    failure->message);
    if (!failure || failure->code == HTTP_STATUS_NOT_FOUND) {
        json_decref(TAKE(owner->references));
        if (role)
            owner->references =
                json_build("[{s:s,s:s,s:s,s:O?}]", "apiVersion", "rbac.authorization.k8s.io/v1", "kind",
                           "ClusterRole", "name", owner->name, "uid", json_at(role, "metadata.uid"));
        owner->changed(owner->context);
    }
    owner->failures = failure ? owner->failures + 1 : 0;
    timer_set(owner->timer, failure ? backoff_ms(owner->failures, 500, POLL_MS) : POLL_MS);
}

static void read_role(void *context)
{
    struct owner *owner = context;
    CLEANUP_FREE char *path = kube_path("/apis/rbac.authorization.k8s.io/v1/clusterroles/%s", owner->name);

    kube_call(owner->kube, KUBE_GET, path, NULL, on_role, owner);
}

struct owner *owner_new(struct event_base *loop, struct kube *kube, const char *name,
                        void (*changed)(void *context), void *context)
{
    struct owner *owner =
        NEW(struct owner, .kube = kube, .name = name, .changed = changed, .context = context);

    owner->timer = timer_new(loop, read_role, owner);
    if (name)
        read_role(owner);
    return owner;
}

void owner_free(struct owner *owner)
{
    if (!owner)
        return;
    timer_free(owner->timer);
    json_decref(owner->references);
    free(owner);
}

bool owner_is_missing(const struct owner *owner)
{
    return owner->name && !owner->references;
}

json_t *owner_references(const struct owner *owner)
{
    return owner->references;
}
