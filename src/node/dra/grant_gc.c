#include "node/dra/grant_gc.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/cards/ledger_edit.h"
#include "node/dra/claims.h"

/* It asks for one claim at a time. */
struct grant_gc {
    struct node_state *node;
    struct preparer *preparer;
    struct reprepare *reprepare;
    struct timer *timer;
    strings paths, uids; /* yet to be asked for in this round; no UIDs while it is rebuilding */
    strings missing, missing_before;
    unsigned failures;
};

static void ask_next(struct grant_gc *gc);

static void end_round(struct grant_gc *gc, const struct error *failure)
{
    strings_clear(&gc->paths);
    strings_clear(&gc->uids);
    strings_clear(&gc->missing_before);
    gc->missing_before = TAKE(gc->missing);
    gc->failures = failure ? gc->failures + 1 : 0;
    if (failure)
        log_warning("cannot check the ledger against the API server: %s", failure->message);
    else if (gc->node->grants.lost.count)
        ledger_end_rebuild(gc->node);
    timer_set(gc->timer, gc->node->grants.lost.count ? backoff_ms(gc->failures, 200, 10000)
                                                     : gc->node->env->options->collect_ms);
}

/* Its pods are running already, so it is no matter that their offers have closed since. */
static void rebuild(struct node_state *node, json_t *claim)
{
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
    CLEANUP(grant_clear) struct grant grant = {0};
    const char *name = json_string_at(claim, "metadata.name");
    ERROR(err);

    catalog.rebuilding = true;
    if (grant_of_claim(claim, node->env->options->name, &catalog, &grant, &err) < 0 ||
        ledger_adopt(node, &grant, &err) < 0)
        node_warn(node->env, "StateDamaged", "cannot rebuild the grant of claim %s: %s", name, err.message);
    else
        log_info("rebuilt the grant of claim %s", name);
}

/* After a forced deletion the claim goes before the containers do. One more round gives the kubelet its turn.
 */
static void note_missing(struct grant_gc *gc, const char *uid)
{
    if (!strings_contain(&gc->missing_before, uid)) {
        strings_add_once(&gc->missing, uid);
    } else if (grant_table_find(&gc->node->grants, uid)) {
        log_info("collecting the grant of claim %s, which has vanished", uid);
        reprepare_watch(gc->reprepare);
        unprepare(gc->preparer, uid, NULL, NULL);
    }
}

static void on_claim(json_t *claim, const struct error *failure, void *context)
{
    struct grant_gc *gc = context;
    const char *found = json_at(claim, "status.allocation") ? json_string_at(claim, "metadata.uid") : NULL;
    CLEANUP_FREE char *expected = gc->uids.count ? gc->uids.items[--gc->uids.count] : NULL;

    if (failure && failure->code != HTTP_STATUS_NOT_FOUND) {
        end_round(gc, failure);
        return;
    }
    if (expected && !streq(found, expected))
        note_missing(gc, expected);
    else if (found && strings_contain(&gc->node->grants.lost, found))
        rebuild(gc->node, claim);
    else if (expected && grant_table_find(&gc->node->grants, expected))
        grant_set_pods(grant_table_find(&gc->node->grants, expected), claim);
    ask_next(gc);
}

static void ask_next(struct grant_gc *gc)
{
    if (!gc->paths.count) {
        end_round(gc, NULL);
        return;
    }

    CLEANUP_FREE char *path = gc->paths.items[--gc->paths.count];

    kube_call(gc->node->env->kube, KUBE_GET, path, NULL, on_claim, gc);
}

/* A lost grant leaves only its UID, and the pods on this node know the claims by name. */
static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct grant_gc *gc = context;

    if (failure) {
        end_round(gc, failure);
        return;
    }
    JSON_FOREACH(pod, json_at(list, "items"))
        claim_paths_of_pod(pod, &gc->paths);
    ask_next(gc);
}

static void start_round(void *context)
{
    struct grant_gc *gc = context;
    struct node_state *node = gc->node;

    if (!node->grants.lost.count) {
        VEC_FOREACH(grant, &node->grants.list)
            if ((*grant)->namespace && (*grant)->name) {
                VEC_PUSH(&gc->paths, claim_path((*grant)->namespace, (*grant)->name));
                VEC_PUSH(&gc->uids, xstrdup((*grant)->uid));
            }
        ask_next(gc);
    } else if (!node->publish.revision || node->driver.failure) {
        timer_set(gc->timer, 100);
    } else {
        CLEANUP_FREE char *path =
            kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->env->options->name);

        kube_list(node->env->kube, path, on_pods, gc);
    }
}

struct grant_gc *grant_gc_new(struct node_state *node, struct preparer *preparer, struct reprepare *reprepare)
{
    struct grant_gc *gc = NEW(struct grant_gc, .node = node, .preparer = preparer, .reprepare = reprepare);

    gc->timer = timer_new(node->env->loop, start_round, gc);
    timer_set(gc->timer, 0);
    return gc;
}

void grant_gc_free(struct grant_gc *gc)
{
    if (!gc)
        return;
    timer_free(gc->timer);
    strings_clear(&gc->paths);
    strings_clear(&gc->uids);
    strings_clear(&gc->missing);
    strings_clear(&gc->missing_before);
    free(gc);
}
