#include "core/reconcile/fault_eviction.h"

#include "core/card/xid.h"
#include "core/eviction/view.h"
#include "core/offer/exact_share.h"

/* A fault must last this long. That outlasts a failed call, and shows whether many cards have the same. */
#define FAULT_MS 5000
/* With more than this part of the cluster's cards at fault, and more than one, nobody is evicted. The cause
 * is then more likely a driver or a setting, and the pods would have nowhere to go. */
#define MOST_FAULTY_PART (1.0 / 3)

struct run {
    const struct cached_objects *objects;
    const struct snapshot *snapshot;
    struct timeline *timeline;
    const json_t *failed_writes;
    struct actions *out;
    size_t cards, faulty_cards;
    json_t *pods_by_uid;
    disruption_budgets budgets; /* less this run's evictions */
};

/* A missing driver is no fault of a card: it is being installed or upgraded. An unknown Xid may be harmless.
 */
static const char *fault_of(const struct offer *offer)
{
    const char *fault = offer ? after_prefix(offer->closed, "unhealthy: ") : NULL;

    return streq(fault, "there is no driver") || streq(fault, UNKNOWN_XID) ? NULL : fault;
}

static bool has_fault(const struct fit_card *card)
{
    VEC_FOREACH(offer, &card->offers->list)
        if (fault_of(offer))
            return true;
    return false;
}

/* Such as "gpu-0 of node-1 is unhealthy (a fatal Xid)", or NULL. */
static char *fault_of_claim(const struct snapshot *snapshot, const json_t *claim)
{
    JSON_FOREACH(device, json_object_get(claim, "held")) {
        const struct cluster_node *node =
            snapshot_node(snapshot, json_string_value(json_array_get(device, 0)));
        const char *name = json_string_value(json_array_get(device, 1));

        for (size_t i = 0; node && i < node->gpus.cards.count; i++) {
            const struct fit_card *card = &node->gpus.cards.items[i];
            const char *fault =
                fault_of(exact_share_in_name(card->name, name) ? exact_source_of(card->offers).eighth
                                                               : offers_find(card->offers, name));

            if (fault)
                return xasprintf("%s of %s is unhealthy (%s)", card->name, node->name, fault);
        }
    }
    return NULL;
}

static bool is_widespread(const struct run *run)
{
    return run->faulty_cards > 1 && (double)run->faulty_cards > MOST_FAULTY_PART * (double)run->cards;
}

static const char *why_spared(const struct run *run, const json_t *claim, const json_t *pod)
{
    if (is_widespread(run))
        return "more than a third of the cluster's cards have a fault";
    if (!json_at(pod_traits(pod), "controller"))
        return "no controller would replace it. Delete it, and create it again";
    if (json_true_at(claim, "shared") && !json_at(claim, "groupTerms"))
        return "its replacement would use the same claim. Delete all pods of that claim";
    return NULL;
}

/* NULL if it is gone, or is on its way. */
static json_t *staying_pod(const struct run *run, const json_t *uid)
{
    json_t *pod = json_object_get(run->pods_by_uid, json_string_value(uid));

    return json_at(pod, "leavingBy") ? NULL : pod;
}

/* Counts the eviction as the Eviction API does, and returns whether that would allow it. */
static bool spend_budgets(const struct run *run, const json_t *pod)
{
    budget_refs budgets =
        json_true_at(pod, "pending") ? (budget_refs){0} : budgets_of_pod(&run->budgets, pod);
    bool is_free = budgets.count == 1 && json_true_at(pod, "unready") &&
                   json_true_at(budgets.items[0]->object, "freesUnready");
    bool allowed = is_free || (budgets.count <= 1 && !budgets_spend(&budgets));

    VEC_FREE(&budgets);
    return allowed;
}

/* No replacement starts until the whole group has left. So a budget that stops some members never recovers.
 */
static const char *why_group_spared(const struct run *run, const json_t *claim)
{
    bool allowed = true;

    JSON_FOREACH(uid, json_at(claim, "uids")) {
        const json_t *pod = staying_pod(run, uid);

        if (pod && !json_at(pod_traits(pod), "controller"))
            return "its group can only leave as a whole, and has a pod with no controller. Delete that pod";
    }
    JSON_FOREACH(uid, json_at(claim, "uids"))
        allowed &= !staying_pod(run, uid) || spend_budgets(run, staying_pod(run, uid));
    return allowed ? NULL
                   : "its group can only leave as a whole, and a disruption budget forbids that. Delete all "
                     "pods of the group";
}

static void evict(const struct run *run, json_t *pod, const char *fault)
{
    struct api_write *write = actions_write(run->out, WRITE_EVICT, KIND_POD, pod, NULL);

    spend_budgets(run, pod);
    write->evicts = EVICTED_FOR_FAULT;
    write->log = xasprintf("evicting pod %s/%s, since %s", json_string_at(pod, "metadata.namespace"),
                           json_string_at(pod, "metadata.name"), fault);
    actions_warn(run->out, pod, "GPULost", "%s. %s", fault,
                 write_has_failed(run->failed_writes, WRITE_EVICT, KIND_POD, pod)
                     ? "Kubernetes refuses to evict the pod; see its disruption budget"
                     : "The pod is evicted, so that it starts elsewhere");
}

static bool is_of_staying_group(const json_t *claim)
{
    return json_object_get(claim, "groupTerms") && !json_true_at(claim, "leaving");
}

/* A group's claim goes first, or the replacements would join it on the same card. It is made again for them.
 */
static void handle_claim(const struct run *run, const char *key, json_t *claim)
{
    CLEANUP_FREE char *fault = fault_of_claim(run->snapshot, claim);
    bool is_group = is_of_staying_group(claim);

    if (!fault || !timeline_has_lasted(run->timeline, "faulty", key, FAULT_MS))
        return;

    const char *group_spared = is_group ? why_group_spared(run, claim) : NULL;

    JSON_FOREACH(uid, json_at(claim, "uids")) {
        json_t *pod = staying_pod(run, uid);

        if (!pod)
            continue;

        const char *spared = why_spared(run, claim, pod);

        if (spared || group_spared)
            actions_warn(run->out, pod, "GPULost", "%s. The pod is not evicted, since %s", fault,
                         spared ? spared : group_spared);
        else if (is_group)
            actions_write(run->out, WRITE_DELETE, KIND_CLAIM, claim, NULL);
        else
            evict(run, pod, fault);
    }
}

void fault_eviction_decide(const struct cached_objects *objects, const struct snapshot *snapshot,
                           struct timeline *timeline, const json_t *failed_writes, struct actions *out)
{
    json_auto_t *pods_by_uid = json_object();
    struct run run = {objects, snapshot, timeline, failed_writes, out, .pods_by_uid = pods_by_uid};
    const char *key;
    json_t *object;

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            run.cards++;
            run.faulty_cards += has_fault(card);
        }
    if (!run.faulty_cards)
        return;
    json_object_foreach(objects->of[KIND_POD], key, object)
        if (json_object_get(object, "node"))
            json_object_set(pods_by_uid, json_string_at(object, "uid"), object);
    run.budgets = disruption_budgets_make(objects->of[KIND_DISRUPTION_BUDGET]);
    /* Groups come last, since each needs what the others have left of its budget. */
    json_object_foreach(objects->of[KIND_CLAIM], key, object)
        if (!is_of_staying_group(object))
            handle_claim(&run, key, object);
    json_object_foreach(objects->of[KIND_CLAIM], key, object)
        if (is_of_staying_group(object))
            handle_claim(&run, key, object);
    VEC_FREE(&run.budgets);
}
