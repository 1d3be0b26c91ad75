#include "node/dra/claim_calls.h"

#include "base/file.h"
#include "base/log.h"
#include "core/fabric/protocol.h"
#include "core/ledger/grant.h"
#include "node/cards/mps_notices.h"
#include "node/dra/claims.h"
#include "node/dra/eviction.h"
#include "node/state/cdi_devices.h"

#include <sys/queue.h>

/* The request of the whole-claim CDI device. No container can name it, since a request's name is a DNS
 * label. */
#define NO_REQUEST "(whole claim)"

/* A failed GET of the claim is retried for this long, since the kubelet would wait a minute before its own
 * retry. */
#define FETCH_TIMEOUT_MS 20000

/* A NodePrepareResources call that has not been answered yet. */
struct pending_prepare {
    LIST_ENTRY(pending_prepare) link;
    struct claim_calls *calls;
    struct dra_claim *claim;
    json_t *object; /* the ResourceClaim, once it has been fetched */
    bool cancelled;
    int64_t began_ms;
    unsigned failures;
    struct timer *retry;
};

struct claim_calls {
    struct node_state *node;
    struct preparer *preparer;
    struct evictions *evictions;
    LIST_HEAD(, pending_prepare) prepares;
};

static void pending_prepare_free(struct pending_prepare *pending)
{
    LIST_REMOVE(pending, link);
    json_decref(pending->object);
    timer_free(pending->retry);

    free(pending);
}

static void answer(struct dra_claim *claim, const struct grant *grant, const char *node)
{
    CLEANUP(strings_clear) strings ids = {0}, pools = {0};
    VEC(struct dra_device) devices = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        const char *id = *VEC_PUSH(&ids, cdi_device_id(grant, piece->offer));
        const char *pool = *VEC_PUSH(&pools, pool_of_offer(node, piece->offer));

        VEC_PUSH(&devices, {piece->request, pool, piece->offer, id});
    }
    if (pools.count && cdi_has_whole_claim_device(grant)) {
        const char *id = *VEC_PUSH(&ids, cdi_device_id(grant, CDI_WHOLE_CLAIM));

        VEC_PUSH(&devices, {NO_REQUEST, pools.items[0], grant->pieces.items[0].offer, id});
    }
    dra_succeed(claim, devices.items, devices.count);
    VEC_FREE(&devices);
}

static void on_prepared(const struct grant *grant, const struct error *failure, void *context)
{
    struct pending_prepare *pending = context;
    struct dra_claim *claim = pending->claim;

    if (failure) {
        log_warning("cannot prepare claim %s/%s: %s", claim->namespace, claim->name, failure->message);
        if (failure->code == REFUSAL_GONE && pending->object)
            evict_pods_of_claim(pending->calls->evictions, pending->object, failure->message);
        dra_fail(claim, failure->message);
    } else {
        answer(claim, grant, pending->calls->node->env->options->name);
    }
    if (grant && pending->object) {
        CLEANUP_FREE char *pieces = grant_describe(grant);
        CLEANUP_FREE char *message = xasprintf("Got %s", pieces);

        log_info("prepared claim %s/%s: %s", grant->namespace, grant->name, pieces);
        node_notify_pods(pending->calls->node->env, grant, false, "GPUPrepared", message);
        mps_notify_pods(pending->calls->node, grant);
    }
    pending_prepare_free(pending);
}

static int make_grant(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    const struct pending_prepare *pending = context;

    if (!pending->object)
        return error_set(err, "it was unprepared meanwhile");
    return grant_of_claim(pending->object, pending->calls->node->env->options->name, catalog, out, err);
}

static void on_claim(json_t *object, const struct error *failure, void *context)
{
    struct pending_prepare *pending = context;
    bool temporary = failure && (failure->code == 0 || failure->code == HTTP_STATUS_UNAUTHORIZED ||
                                 failure->code >= HTTP_STATUS_TOO_MANY_REQUESTS);
    ERROR(err);

    if (temporary && !pending->cancelled && now_ms() - pending->began_ms < FETCH_TIMEOUT_MS) {
        timer_set(pending->retry, backoff_ms(++pending->failures, 100, 3000));
        return;
    }
    if (failure)
        error_format(&err, REFUSAL_INVALID, "cannot read it: %s", failure->message);
    else if (pending->cancelled)
        error_format(&err, REFUSAL_INVALID, "it was unprepared meanwhile");
    else if (!streq(json_string_at(object, "metadata.uid"), pending->claim->uid))
        error_format(&err, REFUSAL_INVALID, "another claim of that name has replaced it");
    if (err.message) {
        on_prepared(NULL, &err, pending);
        return;
    }
    pending->object = json_incref(object);
    prepare(pending->calls->preparer, pending->claim->uid, make_grant, on_prepared, pending);
}

static void fetch(void *context)
{
    struct pending_prepare *pending = context;
    CLEANUP_FREE char *path = claim_path(pending->claim->namespace, pending->claim->name);

    kube_call(pending->calls->node->env->kube, KUBE_GET, path, NULL, on_claim, pending);
}

void claim_calls_prepare(struct claim_calls *calls, struct dra_claim *claim)
{
    if (!is_plain_name(claim->uid)) {
        dra_fail(claim, "the claim's UID is not made of letters, digits and dashes");
        return;
    }

    struct pending_prepare *pending =
        NEW(struct pending_prepare, .calls = calls, .claim = claim, .began_ms = now_ms());

    LIST_INSERT_HEAD(&calls->prepares, pending, link);
    pending->retry = timer_new(calls->node->env->loop, fetch, pending);
    if (grant_table_find(&calls->node->grants, claim->uid))
        prepare(calls->preparer, claim->uid, make_grant, on_prepared, pending);
    else
        fetch(pending);
}

static void on_unprepared(UNUSED const struct grant *grant, const struct error *failure, void *context)
{
    struct dra_claim *claim = context;

    if (failure) {
        log_warning("cannot unprepare claim %s/%s: %s", claim->namespace, claim->name, failure->message);
        dra_fail(claim, failure->message);
    } else {
        log_info("unprepared claim %s/%s", claim->namespace, claim->name);
        dra_succeed(claim, NULL, 0);
    }
}

void claim_calls_unprepare(struct claim_calls *calls, struct dra_claim *claim)
{
    struct pending_prepare *pending;

    LIST_FOREACH(pending, &calls->prepares, link)
        pending->cancelled |= streq(pending->claim->uid, claim->uid);
    unprepare(calls->preparer, claim->uid, on_unprepared, claim);
}

struct claim_calls *claim_calls_new(struct node_state *node, struct preparer *preparer)
{
    return NEW(struct claim_calls, .node = node, .preparer = preparer, .evictions = evictions_new(node->env));
}

void claim_calls_free(struct claim_calls *calls)
{
    if (!calls)
        return;
    evictions_free(calls->evictions);
    while (!LIST_EMPTY(&calls->prepares))
        pending_prepare_free(LIST_FIRST(&calls->prepares));
    free(calls);
}
