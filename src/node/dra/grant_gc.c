#include "node/dra/grant_gc.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/dra/claims.h"

/* It reads one claim at a time. */
struct grant_gc {
    struct node_state *node;
    struct preparer *preparer;
    struct reprepare *reprepare;
    struct timer *timer;
    strings paths, uids; /* of the claims that this round has yet to read */
    strings missing, missing_before;
};

static void ask_next(struct grant_gc *gc);

static void end_round(struct grant_gc *gc, const struct error *failure)
{
    strings_clear(&gc->paths);
    strings_clear(&gc->uids);
    strings_clear(&gc->missing_before);
    gc->missing_before = TAKE(gc->missing);
    if (failure)
        log_warning("cannot check the ledger against the API server: %s", failure->message);
    timer_set(gc->timer, gc->node->env->options->collect_ms);
}

/* After a forced deletion the claim is gone before the containers are. So a grant is removed only when its
 * claim is missing in two rounds, which gives the kubelet time to unprepare it. */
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
    CLEANUP_FREE char *expected = gc->uids.items[--gc->uids.count];

    if (failure && failure->code != HTTP_STATUS_NOT_FOUND) {
        end_round(gc, failure);
        return;
    }
    if (!streq(found, expected))
        note_missing(gc, expected);
    else if (grant_table_find(&gc->node->grants, expected))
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

static void start_round(void *context)
{
    struct grant_gc *gc = context;

    VEC_FOREACH(grant, &gc->node->grants.list)
        if ((*grant)->namespace && (*grant)->name) {
            VEC_PUSH(&gc->paths, claim_path((*grant)->namespace, (*grant)->name));
            VEC_PUSH(&gc->uids, xstrdup((*grant)->uid));
        }
    ask_next(gc);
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
