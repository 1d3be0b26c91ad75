#include "controller/runtime/leader_election.h"

#include "base/log.h"
#include "controller/runtime/api_writer.h"

#include <limits.h>
#include <unistd.h>

#define LEASES "/apis/coordination.k8s.io/v1/namespaces/%s/leases"
#define POLLS_PER_DURATION 7
#define OWNER_WAIT_MS 50
#define RESIGN_DEADLINE_MS 2000

struct leader {
    struct kube *kube;
    char *collection, *path, *identity;
    int64_t duration_ms;
    const struct owner *owner;
    char *policy; /* the value of KEY_EVICTION_POLICY */
    struct leader_handlers handlers;
    struct timer *poll, *expiry;

    json_t *lease;    /* as last seen */
    int64_t seen_ms;  /* since when it has been unchanged */
    int64_t sent_ms;  /* of the open write */
    int64_t until_ms; /* this replica leads until then */
    bool announced, resigning;
    char *last_error; /* so that an outage is logged once */
};

bool leader_leads(const struct leader *leader)
{
    return now_ms() < leader->until_ms;
}

static bool is_held_by_another(const struct leader *leader, const json_t *lease)
{
    const char *holder = json_string_at(lease, "spec.holderIdentity");

    return holder && *holder && !streq(holder, leader->identity);
}

bool leader_is_elsewhere(const struct leader *leader)
{
    return is_held_by_another(leader, leader->lease) &&
           now_ms() - leader->seen_ms < 1000 * json_integer_at(leader->lease, "spec.leaseDurationSeconds");
}

static void announce(void *context)
{
    struct leader *leader = context;

    if (leader_leads(leader))
        timer_set(leader->expiry, leader->until_ms - now_ms());
    if (leader->announced == leader_leads(leader))
        return;
    leader->announced = !leader->announced;
    log_info("%s %s the leader", leader->identity, leader->announced ? "is" : "is no longer");
    leader->handlers.changed(leader->handlers.context);
}

static void remember_lease(struct leader *leader, json_t *lease)
{
    const char *holder = json_string_at(lease, "spec.holderIdentity");

    if (is_held_by_another(leader, lease) &&
        !streq(holder, json_string_at(leader->lease, "spec.holderIdentity")))
        log_info("the leader is %s", holder);
    if (!json_equal(json_at(lease, "spec"), json_at(leader->lease, "spec")))
        leader->seen_ms = now_ms();
    json_decref(leader->lease);
    leader->lease = json_incref(lease);
}

static void poll_later(struct leader *leader, const struct error *failure)
{
    if (failure && failure->code != HTTP_STATUS_CONFLICT && !streq(failure->message, leader->last_error))
        log_warning("cannot take part in the election: %s", failure->message);
    replace_string(&leader->last_error, failure ? failure->message : NULL);
    announce(leader);
    timer_set(leader->poll, leader->duration_ms / POLLS_PER_DURATION);
}

static void on_written(json_t *lease, const struct error *failure, void *context)
{
    struct leader *leader = context;

    if (lease)
        remember_lease(leader, lease);
    if (leader->resigning)
        return;
    announce(leader); /* A term that has lapsed meanwhile is over, even if another follows. */
    if (lease)
        leader->until_ms = leader->sent_ms + leader->duration_ms * 2 / 3;
    poll_later(leader, failure);
}

static void acquire_or_renew(struct leader *leader)
{
    CLEANUP_FREE char *now = api_time(true);
    json_t *lease = leader->lease ? json_deep_copy(leader->lease)
                                  : json_build("{s:{s:s}}", "metadata", "name", LEASE_NAME);
    json_t *spec = json_ensure(lease, "spec", json_object());

    json_object_set(json_at(lease, "metadata"), "ownerReferences", owner_references(leader->owner));
    json_object_set_new(json_ensure(json_at(lease, "metadata"), "annotations", json_object()),
                        KEY_EVICTION_POLICY, json_string(leader->policy));
    if (!streq(json_string_at(spec, "holderIdentity"), leader->identity))
        json_object_update_new(spec, json_build("{s:s,s:I}", "acquireTime", now, "leaseTransitions",
                                                json_integer_at(spec, "leaseTransitions") + 1));
    json_object_update_new(spec, json_build("{s:o,s:I,s:s}", "holderIdentity",
                                            json_from_text(leader->identity), "leaseDurationSeconds",
                                            (json_int_t)leader->duration_ms / 1000, "renewTime", now));
    leader->sent_ms = now_ms();
    kube_call(leader->kube, leader->lease ? KUBE_PUT : KUBE_POST,
              leader->lease ? leader->path : leader->collection, lease, on_written, leader);
}

static void on_read(json_t *lease, const struct error *failure, void *context)
{
    struct leader *leader = context;

    if (leader->resigning)
        return;
    if (failure && failure->code != HTTP_STATUS_NOT_FOUND) {
        poll_later(leader, failure);
        return;
    }

    /* If the Lease was deleted, its last version still counts: its holder may not know yet. */
    if (lease)
        remember_lease(leader, lease);
    if (is_held_by_another(leader, leader->lease))
        leader->until_ms = 0;
    if (leader_is_elsewhere(leader) || !leader->handlers.is_eligible(leader->handlers.context)) {
        poll_later(leader, NULL);
        return;
    }
    if (!lease)
        json_decref(TAKE(leader->lease));
    acquire_or_renew(leader);
}

static void poll_lease(void *context)
{
    struct leader *leader = context;

    if (owner_is_missing(leader->owner))
        timer_set(leader->poll, OWNER_WAIT_MS);
    else
        kube_call(leader->kube, KUBE_GET, leader->path, NULL, on_read, leader);
}

struct leader *leader_new(struct event_base *loop, struct kube *kube,
                          const struct controller_options *options, const struct owner *owner,
                          const struct leader_handlers *handlers)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);

    /* The identity is unique, since two processes on one host cannot listen on one port. */
    struct leader *leader =
        NEW(struct leader, .kube = kube, .collection = kube_path(LEASES, options->namespace),
            .path = kube_path(LEASES "/" LEASE_NAME, options->namespace),
            .identity = xasprintf("%s/%s", host, options->listen), .duration_ms = options->lease_ms,
            .owner = owner, .policy = eviction_policy_print(&options->eviction), .handlers = *handlers);

    leader->poll = timer_new(loop, poll_lease, leader);
    leader->expiry = timer_new(loop, announce, leader);
    poll_lease(leader);
    return leader;
}

static void resign(struct leader *leader)
{
    json_auto_t *lease = NULL;
    ERROR(err);

    leader->resigning = true;
    kube_set_deadline(leader->kube, RESIGN_DEADLINE_MS);
    if (kube_call_now(leader->kube, KUBE_GET, leader->path, NULL, &lease, &err) == 0 &&
        streq(json_string_at(lease, "spec.holderIdentity"), leader->identity)) {
        json_object_del(json_at(lease, "spec"), "holderIdentity");
        kube_call_now(leader->kube, KUBE_PUT, leader->path, TAKE(lease), NULL, &err);
    }
    if (err.message)
        log_warning("cannot give up the Lease: %s", err.message);
}

void leader_free(struct leader *leader)
{
    if (!leader)
        return;
    timer_free(leader->poll);
    timer_free(leader->expiry);
    if (leader->announced)
        resign(leader);
    json_decref(leader->lease);
    free(leader->collection);
    free(leader->path);
    free(leader->identity);
    free(leader->policy);
    free(leader->last_error);
    free(leader);
}
