#include "node/device_plugin/grant_gc.h"

#include "base/log.h"
#include "core/api/pod.h"
#include "core/device_plugin/assignments.h"
#include "core/device_plugin/devices.h"
#include "node/cards/ledger_edit.h"
#include "node/cards/mps_notices.h"
#include "node/cards/restore.h"
#include "rpc/pod_resources.h"

#define SOON_MS 200
/* How long lost grants wait for a kubelet that has just started to list its pods. */
#define REBUILD_TIMEOUT_MS 20000

/* A round asks the kubelet, which is cheap, and then the API server if there is reason to. */
struct plugin_gc {
    struct node_state *node;
    struct preparer *preparer;
    struct pod_resources *kubelet;
    struct timer *timer;
    bool asking;  /* a round is under way */
    bool touched; /* the kubelet has allocated or started a grant since the round began */
    assignments assignments;
    json_t *settled; /* the digest of the assignments at the last full round; NULL if another is due */
    int64_t settled_ms, began_ms;
    strings missing; /* the UIDs of the grants that no pod needed in that round */
    unsigned failures;
};

static void end_round(struct plugin_gc *gc, const struct error *failure)
{
    const struct node_state *node = gc->node;

    gc->asking = false;
    gc->failures = failure ? gc->failures + 1 : 0;
    if (gc->failures == 1)
        log_warning("cannot check the ledger against the node's pods: %s", failure->message);
    if (failure)
        timer_set(gc->timer, backoff_ms(gc->failures, SOON_MS, 10000));
    else if (gc->touched)
        timer_set(gc->timer, SOON_MS);
    else
        timer_set(gc->timer, node->grants.list.count || grant_table_is_incomplete(&node->grants)
                                 ? node->env->options->poll_ms
                                 : node->env->options->collect_ms);
}

static json_t *digest_of(const assignments *list)
{
    CLEANUP(strings_clear) strings lines = {0};

    VEC_FOREACH(assignment, list)
        VEC_FOREACH(id, &assignment->ids)
            strings_add(&lines, "%s/%s %s", assignment->namespace, assignment->pod, *id);
    strings_sort(&lines);

    json_auto_t *all = json_from_strings(&lines);

    return json_digest(all);
}

static void set_pod(struct node_state *node, struct grant *grant, const struct assignment *assignment,
                    const char *uid)
{
    ERROR(err);

    VEC_FOREACH(pod, &grant->pods) {
        free(pod->name);
        free(pod->uid);
    }
    VEC_FREE(&grant->pods);
    replace_string(&grant->namespace, assignment ? assignment->namespace : NULL);
    if (assignment)
        VEC_PUSH(&grant->pods, {xstrdup(assignment->pod), xstrdup(uid)});
    if (ledger_save(node, grant, &err) < 0)
        log_error("%s", err.message);
}

/* Devices that this node does not offer are another plugin's. */
static struct grant *rebuild(struct node_state *node, const struct assignment *assignment, const char *uid)
{
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
    CLEANUP(grant_clear) struct grant grant = {0};
    ERROR(err);

    if (plugin_grant(&catalog, &assignment->ids, true, &grant, &err) < 0)
        return NULL;
    /* On the first start, it is the pod of another plugin, and gpucarve has done nothing for it. */
    if (node->last_run == LAST_RUN_THIS_BOOT)
        restore_lost_grant(node, &grant);
    if (ledger_adopt(node, &grant, &err) < 0)
        log_error("%s", err.message);
    else
        log_info("rebuilt the grant of pod %s/%s", assignment->namespace, assignment->pod);
    return grant_table_find(&node->grants, uid);
}

static void take_assignment(struct node_state *node, const struct assignment *assignment, json_t *pod,
                            strings *listed)
{
    CLEANUP_FREE char *uid = plugin_grant_uid(&assignment->ids);
    struct grant *grant = grant_table_find(&node->grants, uid) ? grant_table_find(&node->grants, uid)
                                                               : rebuild(node, assignment, uid);
    const char *pod_uid = json_string_at(pod, "metadata.uid");

    if (!grant || !strings_add_once(listed, uid))
        return;
    if (!pod_uid || (grant->pods.count && streq(grant->pods.items->uid, pod_uid)))
        return;

    CLEANUP_FREE char *pieces = grant_describe(grant), *message = xasprintf("Got %s", pieces);

    set_pod(node, grant, assignment, pod_uid);
    log_info("pod %s/%s has %s", assignment->namespace, assignment->pod, pieces);
    node_notify_pods(node->env, grant, false, "GPUPrepared", message);
    mps_notify_pods(node, grant);
}

static const char *resource_of(const struct node_state *node, const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces) {
        const struct card_state *state = node_find_card(node, piece->card);
        const struct offer *offer = state ? offers_find(&state->offers, piece->offer) : NULL;

        if (offer)
            return offer->resource_name;
    }
    return NULL;
}

/* After a forced deletion the Pod is gone before its containers are. So a grant is removed only when it has
 * been unused for two rounds. */
static void collect(struct plugin_gc *gc, const strings *listed, const strings *unaccounted, json_t *pods)
{
    struct node_state *node = gc->node;
    CLEANUP(strings_clear) strings before = TAKE(gc->missing), due = {0};

    VEC_FOREACH(each, &node->grants.list) {
        const struct grant *grant = *each;

        if (!strings_contain(listed, grant->uid) &&
            !grant_may_be_needed(grant, resource_of(node, grant), unaccounted, pods))
            strings_add_once(strings_contain(&before, grant->uid) ? &due : &gc->missing, grant->uid);
    }
    VEC_FOREACH(uid, &due) {
        CLEANUP_FREE char *pieces = grant_describe(grant_table_find(&node->grants, *uid));

        log_info("no pod has %s any more", pieces);
        unprepare(gc->preparer, *uid, NULL, NULL);
    }
}

static bool offers_any(const struct node_state *node, const strings *resources)
{
    VEC_FOREACH(state, &node->cards)
        VEC_FOREACH(offer, &(*state)->offers.list)
            if (offer->resource_name && strings_contain(resources, offer->resource_name))
                return true;
    return false;
}

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct plugin_gc *gc = context;
    struct node_state *node = gc->node;
    json_t *pods = json_at(list, "items");

    if (failure || gc->touched) {
        end_round(gc, failure);
        return;
    }

    CLEANUP(strings_clear)
    strings listed = {0}, unaccounted = resources_unaccounted(&gc->assignments, pods);

    VEC_FOREACH(assignment, &gc->assignments)
        if (!pod_has_ended(assignment_pod(assignment, pods)))
            take_assignment(node, assignment, assignment_pod(assignment, pods), &listed);
    collect(gc, &listed, &unaccounted, pods);
    if (grant_table_is_incomplete(&node->grants) &&
        (!offers_any(node, &unaccounted) || now_ms() - gc->began_ms > REBUILD_TIMEOUT_MS))
        ledger_end_rebuild(node);

    json_decref(gc->settled);
    gc->settled =
        gc->missing.count || grant_table_is_incomplete(&node->grants) ? NULL : digest_of(&gc->assignments);
    gc->settled_ms = now_ms();
    end_round(gc, NULL);
}

static void on_listed(const struct device_use *uses, size_t count, const struct error *failure, void *context)
{
    struct plugin_gc *gc = context;
    struct node_state *node = gc->node;

    assignments_clear(&gc->assignments);
    for (const struct device_use *use = uses; count && use < uses + count; use++)
        if (after_prefix(use->resource, "nvidia.com/"))
            assignments_add(&gc->assignments, use->namespace, use->pod, use->container, use->resource,
                            use->id);

    json_auto_t *digest = digest_of(&gc->assignments);
    bool idle =
        !gc->assignments.count && !node->grants.list.count && !grant_table_is_incomplete(&node->grants);
    bool as_before =
        json_equal(digest, gc->settled) && now_ms() - gc->settled_ms < node->env->options->collect_ms;
    CLEANUP_FREE char *path =
        kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node->env->options->name);

    if (failure || idle || as_before)
        end_round(gc, failure);
    else
        kube_list(node->env->kube, path, on_pods, gc);
}

static void start_round(void *context)
{
    struct plugin_gc *gc = context;

    if (!gc->node->publish.revision || gc->node->driver.failure) {
        gc->began_ms = now_ms();
        timer_set(gc->timer, gc->node->publish.revision ? gc->node->env->options->poll_ms : SOON_MS);
        return;
    }
    gc->asking = true;
    gc->touched = false;
    pod_resources_list(gc->kubelet);
}

void plugin_gc_touch(struct plugin_gc *gc, const char *uid)
{
    strings_remove(&gc->missing, uid);
    json_decref(TAKE(gc->settled));
    gc->touched = true;
    if (!gc->asking)
        timer_set_by(gc->timer, SOON_MS);
}

void plugin_gc_clear_pod(struct plugin_gc *gc, struct grant *grant)
{
    set_pod(gc->node, grant, NULL, NULL);
}

/* An MPS daemon that no grant needs is either about to be stopped, or serves pods whose grants were
 * removed. */
static bool may_have_lost_grants(const struct node_state *node)
{
    VEC_FOREACH(state, &node->cards)
        if ((*state)->record.daemons.count && !card_has_grants(*state))
            return true;
    return false;
}

struct plugin_gc *plugin_gc_new(struct node_state *node, struct preparer *preparer)
{
    struct plugin_gc *gc = NEW(struct plugin_gc, .node = node, .preparer = preparer, .began_ms = now_ms());

    node->grants.unverified = may_have_lost_grants(node);
    gc->kubelet = pod_resources_new(node->env->loop, node->env->options->kubelet_dir, on_listed, gc);
    gc->timer = timer_new(node->env->loop, start_round, gc);
    timer_set(gc->timer, 0);
    return gc;
}

void plugin_gc_free(struct plugin_gc *gc)
{
    if (!gc)
        return;
    pod_resources_free(gc->kubelet);
    timer_free(gc->timer);
    assignments_clear(&gc->assignments);
    json_decref(gc->settled);
    strings_clear(&gc->missing);
    free(gc);
}
