#include "controller/runtime/leader_election.h"

#include "base/log.h"
#include "controller/runtime/api_writer.h"

#define LEASES "/apis/coordination.k8s.io/v1/namespaces/%s/leases"
#define LOOKS_PER_DURATION 7
#define RESIGN_DEADLINE_MS 2000

struct leader {
    struct kube *kube;
    char *collection, *path, *identity;
    int64_t duration_ms;
    void (*changed)(void *context);
    void *context;
    struct timer *poll, *expiry;

    json_t *lease;    /* as last seen */
    int64_t seen_ms;  /* since when it has been so */
    int64_t sent_ms;  /* of the open write */
    int64_t until_ms; /* this replica leads */
    bool announced, resigning;
};

bool leader_leads(const struct leader *leader)
{
    return now_ms() < leader->until_ms;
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
    leader->changed(leader->context);
}

static void note(struct leader *leader, json_t *lease)
{
    if (!json_equal(json_at(lease, "spec"), json_at(leader->lease, "spec")))
        leader->seen_ms = now_ms();
    json_decref(leader->lease);
    leader->lease = json_incref(lease);
}

static void look_again(struct leader *leader, const struct error *failure)
{
    if (failure && failure->code != HTTP_STATUS_CONFLICT)
        log_warning("cannot take part in the election: %s", failure->message);
    announce(leader);
    timer_set(leader->poll, leader->duration_ms / LOOKS_PER_DURATION);
}

static void on_written(json_t *lease, const struct error *failure, void *context)
{
    struct leader *leader = context;

    if (lease)
        note(leader, lease);
    if (leader->resigning)
        return;
    announce(leader); /* A term that has lapsed meanwhile is over, even if another follows. */
    if (lease)
        leader->until_ms = leader->sent_ms + leader->duration_ms * 2 / 3;
    look_again(leader, failure);
}

static void take(struct leader *leader)
{
    CLEANUP_FREE char *now = api_time(true);
    json_t *lease = leader->lease ? json_deep_copy(leader->lease)
                                  : json_build("{s:{s:s}}", "metadata", "name", LEASE_NAME);
    json_t *spec = json_ensure(lease, "spec", json_object());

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
        look_again(leader, failure);
        return;
    }

    /* The holder of a Lease that was deleted may not know yet. */
    const json_t *last = lease ? lease : leader->lease;
    const char *holder = json_string_at(last, "spec.holderIdentity");
    bool is_others = holder && *holder && !streq(holder, leader->identity);
    int64_t duration_ms = 1000 * json_integer_at(last, "spec.leaseDurationSeconds");

    if (lease)
        note(leader, lease);
    if (is_others)
        leader->until_ms = 0;
    if (is_others && now_ms() - leader->seen_ms < duration_ms) {
        look_again(leader, NULL);
        return;
    }
    if (!lease)
        json_decref(TAKE(leader->lease));
    take(leader);
}

static void look(void *context)
{
    struct leader *leader = context;

    kube_call(leader->kube, KUBE_GET, leader->path, NULL, on_read, leader);
}

struct leader *leader_new(struct event_base *loop, struct kube *kube, const char *namespace,
                          const char *identity, int64_t duration_ms, void (*changed)(void *context),
                          void *context)
{
    struct leader *leader =
        NEW(struct leader, .kube = kube, .collection = kube_path(LEASES, namespace),
            .path = kube_path(LEASES "/" LEASE_NAME, namespace), .identity = xstrdup(identity),
            .duration_ms = duration_ms, .changed = changed, .context = context);

    leader->poll = timer_new(loop, look, leader);
    leader->expiry = timer_new(loop, announce, leader);
    look(leader);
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
    free(leader);
}
