#include "node/dra/grant_gc.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/prepare.h"

/* It asks for one claim at a time. */
struct collector {
    struct node *node;
    struct timer *timer;
    strings paths, uids; /* yet to be asked for in this round; no UIDs while it is rebuilding */
    strings missing, missing_before;
    unsigned failures;
};

static void ask_next(struct collector *collector);

char *claim_path(const char *namespace, const char *name)
{
    return kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s", namespace, name);
}

static void end_round(struct collector *collector, const struct error *failure)
{
    strings_clear(&collector->paths);
    strings_clear(&collector->uids);
    strings_clear(&collector->missing_before);
    collector->missing_before = TAKE(collector->missing);
    collector->failures = failure ? collector->failures + 1 : 0;
    if (failure)
        log_warning("cannot check the ledger against the API server: %s", failure->message);
    else if (collector->node->lost_grants.count)
        prepare_forget_lost(collector->node);
    timer_set(collector->timer, collector->node->lost_grants.count
                                    ? backoff_ms(collector->failures, 200, 10000)
                                    : collector->node->options->collect_ms);
}

/* Its pods are running already, so it is no matter that their offers have closed since. */
static void rebuild(struct node *node, json_t *claim)
{
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
    CLEANUP(grant_clear) struct grant grant = {0};
    const char *name = json_string_at(claim, "metadata.name");
    ERROR(err);

    catalog.rebuilding = true;
    if (grant_of_claim(claim, node->options->name, &catalog, &grant, &err) < 0 ||
        prepare_adopt(node, &grant, &err) < 0)
        node_warn(node, "StateDamaged", "cannot rebuild the grant of claim %s: %s", name, err.message);
    else
        log_info("rebuilt the grant of claim %s", name);
}

/* After a forced deletion the claim goes before the containers do. One more round gives the kubelet its turn.
 */
static void note_missing(struct collector *collector, const char *uid)
{
    if (!strings_contain(&collector->missing_before, uid)) {
        strings_add_once(&collector->missing, uid);
    } else if (node_grant(collector->node, uid)) {
        log_info("collecting the grant of claim %s, which has vanished", uid);
        collector->node->kubelet_misled_at = now_ms();
        unprepare(collector->node, uid, NULL, NULL);
    }
}

static void on_claim(json_t *claim, const struct error *failure, void *context)
{
    struct collector *collector = context;
    const char *found = json_at(claim, "status.allocation") ? json_string_at(claim, "metadata.uid") : NULL;
    CLEANUP_FREE char *expected =
        collector->uids.count ? collector->uids.items[--collector->uids.count] : NULL;

    if (failure && failure->code != HTTP_STATUS_NOT_FOUND) {
        end_round(collector, failure);
        return;
    }
    if (expected && !streq(found, expected))
        note_missing(collector, expected);
    else if (found && strings_contain(&collector->node->lost_grants, found))
        rebuild(collector->node, claim);
    else if (expected && node_grant(collector->node, expected))
        grant_set_pods(node_grant(collector->node, expected), claim);
    ask_next(collector);
}

static void ask_next(struct collector *collector)
{
    if (!collector->paths.count) {
        end_round(collector, NULL);
        return;
    }

    CLEANUP_FREE char *path = collector->paths.items[--collector->paths.count];

    kube_call(collector->node->kube, KUBE_GET, path, NULL, on_claim, collector);
}

void claim_path_add(strings *paths, const json_t *pod, const json_t *reference)
{
    const char *namespace = json_string_at(pod, "metadata.namespace");
    const char *name = json_string_at(reference, "resourceClaimName");
    CLEANUP_FREE char *path = namespace && name ? claim_path(namespace, name) : NULL;

    if (path)
        strings_add_once(paths, path);
}

/* A lost grant leaves only its UID, and the pods on this node know the claims by name. */
static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct collector *collector = context;

    if (failure) {
        end_round(collector, failure);
        return;
    }
    JSON_FOREACH(pod, json_at(list, "items")) {
        JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
            claim_path_add(&collector->paths, pod, reference);
        JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
            claim_path_add(&collector->paths, pod, status);
        claim_path_add(&collector->paths, pod, json_at(pod, "status.extendedResourceClaimStatus"));
    }
    ask_next(collector);
}

static void start_round(void *context)
{
    struct collector *collector = context;
    struct node *node = collector->node;

    if (!node->lost_grants.count) {
        VEC_FOREACH(grant, &node->grants)
            if ((*grant)->namespace && (*grant)->name) {
                VEC_PUSH(&collector->paths, claim_path((*grant)->namespace, (*grant)->name));
                VEC_PUSH(&collector->uids, xstrdup((*grant)->uid));
            }
        ask_next(collector);
    } else if (!node->revision || node->no_driver) {
        timer_set(collector->timer, 100);
    } else {
        CLEANUP_FREE char *path =
            kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->options->name);

        kube_list(node->kube, path, on_pods, collector);
    }
}

struct collector *collector_new(struct node *node)
{
    struct collector *collector = NEW(struct collector, .node = node);

    collector->timer = timer_new(node->loop, start_round, collector);
    timer_set(collector->timer, 0);
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    timer_free(collector->timer);
    strings_clear(&collector->paths);
    strings_clear(&collector->uids);
    strings_clear(&collector->missing);
    strings_clear(&collector->missing_before);
    free(collector);
}
