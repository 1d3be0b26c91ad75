#include "node/dra/claim_calls.h"

#include "base/file.h"
#include "base/log.h"
#include "core/fabric/protocol.h"
#include "core/ledger/grant.h"
#include "node/cards/mps_notices.h"
#include "node/cards/prepare.h"
#include "node/dra/grant_gc.h"
#include "node/state/cdi_specs.h"

#include <sys/queue.h>

/* No container can name it: the name of a request is a DNS label. */
#define NO_REQUEST "(whole claim)"

/* The API server is asked again for this long, since the kubelet would wait a minute. */
#define FETCH_PATIENCE_MS 20000

/* A prepare, or the eviction of a pod that can never be prepared here. */
struct errand {
    LIST_ENTRY(errand) link;
    struct node *node;
    struct dra_claim *claim;
    json_t *object;
    bool cancelled;
    int64_t began_ms;
    unsigned failures;
    struct timer *retry;
    char *pod_path;
};

struct dra_calls {
    struct node *node;
    LIST_HEAD(, errand) errands;
};

static void errand_free(struct errand *errand)
{
    LIST_REMOVE(errand, link);
    json_decref(errand->object);
    timer_free(errand->retry);
    free(errand->pod_path);
    free(errand);
}

static void on_pod(json_t *pod, UNUSED const struct error *failure, void *context)
{
    struct errand *errand = context;
    CLEANUP_FREE char *path = xasprintf("%s/eviction", errand->pod_path);

    JSON_FOREACH(owner, json_at(pod, "metadata.ownerReferences"))
        if (json_true_at(owner, "controller") && json_equal(json_at(pod, "metadata.uid"), errand->object) &&
            streq(json_string_at(pod, "spec.nodeName"), errand->node->options->name))
            kube_call(errand->node->kube, KUBE_POST, path,
                      json_build("{s:s,s:s,s:{s:O},s:{s:{s:O}}}", "apiVersion", "policy/v1", "kind",
                                 "Eviction", "metadata", "name", json_at(pod, "metadata.name"),
                                 "deleteOptions", "preconditions", "uid", errand->object),
                      NULL, NULL);
    errand_free(errand);
}

/* A pod is bound for good, so only a new one can get another offer. One that nothing would replace is left.
 */
static void send_away(struct errand *errand, const char *why)
{
    CLEANUP(grant_clear) struct grant users = {.namespace = xstrdup(errand->claim->namespace)};
    CLEANUP_FREE char *message = xasprintf(
        "%s. The pod is evicted if a controller will replace it; otherwise delete it and make it again", why);

    grant_set_pods(&users, errand->object);
    node_tell_pods(errand->node, &users, true, "OfferGone", message);
    VEC_FOREACH(pod, &users.pods) {
        struct errand *eviction =
            NEW(struct errand, .node = errand->node, .object = json_from_text(pod->uid),
                .pod_path = kube_path("/api/v1/namespaces/%s/pods/%s", users.namespace, pod->name));

        LIST_INSERT_AFTER(errand, eviction, link);
        kube_call(errand->node->kube, KUBE_GET, eviction->pod_path, NULL, on_pod, eviction);
    }
}

static void answer(struct dra_claim *claim, const struct grant *grant, const char *node)
{
    CLEANUP(strings_clear) strings ids = {0}, pools = {0};
    VEC(struct dra_device) devices = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        const char *id = *VEC_PUSH(&ids, spec_device_id(grant, piece->offer));
        const char *pool = *VEC_PUSH(&pools, pool_of_offer(node, piece->offer));

        VEC_PUSH(&devices, {piece->request, pool, piece->offer, id});
    }
    if (pools.count && spec_has_whole_claim(grant)) {
        const char *id = *VEC_PUSH(&ids, spec_device_id(grant, SPEC_WHOLE_CLAIM));

        VEC_PUSH(&devices, {NO_REQUEST, pools.items[0], grant->pieces.items[0].offer, id});
    }
    dra_succeed(claim, devices.items, devices.count);
    VEC_FREE(&devices);
}

static void on_prepared(const struct grant *grant, const struct error *failure, void *context)
{
    struct errand *errand = context;
    struct dra_claim *claim = errand->claim;

    if (failure) {
        log_warning("cannot prepare claim %s/%s: %s", claim->namespace, claim->name, failure->message);
        if (failure->code == REFUSAL_GONE && errand->object)
            send_away(errand, failure->message);
        dra_fail(claim, failure->message);
    } else {
        answer(claim, grant, errand->node->options->name);
    }
    if (grant && errand->object) {
        CLEANUP_FREE char *pieces = grant_describe(grant);
        CLEANUP_FREE char *message = xasprintf("Got %s", pieces);

        log_info("prepared claim %s/%s: %s", grant->namespace, grant->name, pieces);
        node_tell_pods(errand->node, grant, false, "GPUPrepared", message);
        mps_notify_pods(errand->node, grant);
    }
    errand_free(errand);
}

static int admit(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    const struct errand *errand = context;

    if (!errand->object)
        return error_set(err, "it was unprepared meanwhile");
    return grant_of_claim(errand->object, errand->node->options->name, catalog, out, err);
}

static void on_claim(json_t *object, const struct error *failure, void *context)
{
    struct errand *errand = context;
    bool passing = failure && (failure->code == 0 || failure->code == HTTP_STATUS_UNAUTHORIZED ||
                               failure->code >= HTTP_STATUS_TOO_MANY_REQUESTS);
    ERROR(err);

    if (passing && !errand->cancelled && now_ms() - errand->began_ms < FETCH_PATIENCE_MS) {
        timer_set(errand->retry, backoff_ms(++errand->failures, 100, 3000));
        return;
    }
    if (failure)
        error_format(&err, REFUSAL_INVALID, "cannot read it: %s", failure->message);
    else if (errand->cancelled)
        error_format(&err, REFUSAL_INVALID, "it was unprepared meanwhile");
    else if (!streq(json_string_at(object, "metadata.uid"), errand->claim->uid))
        error_format(&err, REFUSAL_INVALID, "another claim of that name has replaced it");
    if (err.message) {
        on_prepared(NULL, &err, errand);
        return;
    }
    errand->object = json_incref(object);
    prepare(errand->node, errand->claim->uid, admit, on_prepared, errand);
}

static void fetch(void *context)
{
    struct errand *errand = context;
    CLEANUP_FREE char *path = claim_path(errand->claim->namespace, errand->claim->name);

    kube_call(errand->node->kube, KUBE_GET, path, NULL, on_claim, errand);
}

void dra_calls_prepare(struct dra_calls *calls, struct dra_claim *claim)
{
    if (!is_plain_name(claim->uid)) {
        dra_fail(claim, "the claim's UID is not made of letters, digits and dashes");
        return;
    }

    struct errand *errand = NEW(struct errand, .node = calls->node, .claim = claim, .began_ms = now_ms());

    LIST_INSERT_HEAD(&calls->errands, errand, link);
    errand->retry = timer_new(calls->node->loop, fetch, errand);
    if (node_grant(calls->node, claim->uid))
        prepare(calls->node, claim->uid, admit, on_prepared, errand);
    else
        fetch(errand);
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

void dra_calls_unprepare(struct dra_calls *calls, struct dra_claim *claim)
{
    struct errand *errand;

    LIST_FOREACH(errand, &calls->errands, link)
        errand->cancelled |= errand->claim && streq(errand->claim->uid, claim->uid);
    unprepare(calls->node, claim->uid, on_unprepared, claim);
}

struct dra_calls *dra_calls_new(struct node *node)
{
    return NEW(struct dra_calls, .node = node);
}

void dra_calls_free(struct dra_calls *calls)
{
    while (calls && !LIST_EMPTY(&calls->errands))
        errand_free(LIST_FIRST(&calls->errands));
    free(calls);
}
