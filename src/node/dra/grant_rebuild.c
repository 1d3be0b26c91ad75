#include "node/dra/grant_rebuild.h"

#include "base/log.h"
#include "core/api/pod.h"
#include "core/ledger/grant.h"
#include "core/ledger/slice_origin.h"
#include "node/cards/ledger_edit.h"
#include "node/dra/claims.h"
#include "node/state/card_state.h"

struct grant_rebuild {
    struct node_state *node;
    void (*verified)(void *context);
    void *context;
    struct timer *retry;
    unsigned failures;

    strings unread;  /* the paths of the claims that have yet to be read; the last is being read */
    strings started; /* the paths of the claims with which a pod has started */
    json_t *claims;  /* those whose grants are lost */
};

static void read_next_claim(struct grant_rebuild *rebuild);

static void retry_later(struct grant_rebuild *rebuild, const struct error *failure)
{
    log_warning("cannot check the ledger against the API server: %s", failure->message);
    strings_clear(&rebuild->unread);
    strings_clear(&rebuild->started);
    json_array_clear(rebuild->claims);
    timer_set(rebuild->retry, backoff_ms(++rebuild->failures, 200, 10000));
}

static void end_check(struct grant_rebuild *rebuild)
{
    struct grant_table *grants = &rebuild->node->grants;

    strings_clear(&rebuild->started);
    JSON_FOREACH(claim, rebuild->claims)
        strings_add_once(&grants->lost, json_string_at(claim, "metadata.uid"));
    grants->unverified = false;
    if (!json_array_size(rebuild->claims))
        ledger_end_rebuild(rebuild->node);
    rebuild->verified(rebuild->context);
}

static void on_resource_slices(json_t *list, const struct error *failure, void *context)
{
    struct grant_rebuild *rebuild = context;
    struct grant_table *grants = &rebuild->node->grants;

    if (failure) {
        retry_later(rebuild, failure);
        return;
    }
    grants->not_foreign = slices_not_foreign(json_at(list, "items"));
    end_check(rebuild);
}

static void on_claim(json_t *claim, const struct error *failure, void *context)
{
    struct grant_rebuild *rebuild = context;
    const struct grant_table *grants = &rebuild->node->grants;
    CLEANUP_FREE char *path = rebuild->unread.items[--rebuild->unread.count];
    const char *uid = json_at(claim, "status.allocation") ? json_string_at(claim, "metadata.uid") : NULL;

    if (failure && failure->code != HTTP_STATUS_NOT_FOUND) {
        retry_later(rebuild, failure);
        return;
    }
    if (uid && !grant_table_find(grants, uid) &&
        (strings_contain(&grants->lost, uid) ||
         (strings_contain(&rebuild->started, path) && claim_is_in_use(claim))))
        json_array_append(rebuild->claims, claim);
    read_next_claim(rebuild);
}

static void read_next_claim(struct grant_rebuild *rebuild)
{
    const struct node_env *env = rebuild->node->env;
    CLEANUP_FREE char *resource_slices = node_resource_slices_path(env->options->name);

    if (rebuild->unread.count)
        kube_call(env->kube, KUBE_GET, rebuild->unread.items[rebuild->unread.count - 1], NULL, on_claim,
                  rebuild);
    else if (json_array_size(rebuild->claims))
        kube_list(env->kube, resource_slices, on_resource_slices, rebuild);
    else
        end_check(rebuild);
}

/* The kubelet creates a pod's sandbox, and then its containers, only after it has had all the pod's claims
 * prepared. */
static bool has_started(const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    JSON_FOREACH(condition, json_at(pod, "status.conditions"))
        if (streq(json_string_at(condition, "type"), "PodReadyToStartContainers") &&
            streq(json_string_at(condition, "status"), "True"))
            return !pod_has_ended(pod);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(status, json_at(pod, lists[i]))
            if (json_string_at(status, "containerID"))
                return !pod_has_ended(pod);
    return false;
}

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct grant_rebuild *rebuild = context;
    const struct node_state *node = rebuild->node;

    if (failure) {
        retry_later(rebuild, failure);
        return;
    }
    JSON_FOREACH(pod, json_at(list, "items")) {
        /* After a reboot the status of pods is stale, and the kubelet prepares their claims again. */
        bool started = node->last_run != LAST_RUN_EARLIER_BOOT && has_started(pod);

        if (started)
            claim_paths_of_pod(pod, &rebuild->started);
        if (started || node->grants.lost.count)
            claim_paths_of_pod(pod, &rebuild->unread);
    }
    /* A lost grant's file gives only a UID, which may be that of a newer claim with the name of a known
     * one. */
    if (!node->grants.lost.count)
        VEC_FOREACH(grant, &node->grants.list) {
            CLEANUP_FREE char *path = (*grant)->name ? claim_path((*grant)->namespace, (*grant)->name) : NULL;

            strings_remove(&rebuild->unread, path ? path : "");
        }
    read_next_claim(rebuild);
}

static void list_pods(void *context)
{
    struct grant_rebuild *rebuild = context;
    const struct node_env *env = rebuild->node->env;
    CLEANUP_FREE char *path = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", env->options->name);

    kube_list(env->kube, path, on_pods, rebuild);
}

/* Its pods are running already, so it does not matter if their offers have closed since. */
static void rebuild_grant(struct node_state *node, json_t *claim)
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

bool grant_rebuild_advance(struct grant_rebuild *rebuild)
{
    if (!json_array_size(rebuild->claims) || rebuild->node->driver.failure)
        return false;
    JSON_FOREACH(claim, rebuild->claims)
        rebuild_grant(rebuild->node, claim);
    json_array_clear(rebuild->claims);
    ledger_end_rebuild(rebuild->node);
    return true;
}

struct grant_rebuild *grant_rebuild_new(struct node_state *node, void (*verified)(void *context),
                                        void *context)
{
    struct grant_rebuild *rebuild = NEW(struct grant_rebuild, .node = node, .verified = verified,
                                        .context = context, .claims = json_array());

    node->grants.unverified = true;
    rebuild->retry = timer_new(node->env->loop, list_pods, rebuild);
    list_pods(rebuild);
    return rebuild;
}

void grant_rebuild_free(struct grant_rebuild *rebuild)
{
    if (!rebuild)
        return;
    timer_free(rebuild->retry);
    strings_clear(&rebuild->unread);
    strings_clear(&rebuild->started);
    json_decref(rebuild->claims);
    free(rebuild);
}
