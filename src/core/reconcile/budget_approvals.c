#include "core/reconcile/budget_approvals.h"

#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/budget/estimate.h"
#include "core/reconcile/budget_use.h"

#include <sys/param.h>

/* The API server drops an event after an hour, and the writer raises it again only in a run. */
#define EVENT_RENEWAL_MS 600000

/* One namespace, during one run. */
struct round {
    const struct approval_inputs *in;
    const struct team *team;
    const card_kinds *kinds;
    json_t *sent, *verdicts;
    struct actions *out;

    int64_t *due;        /* of each cap: what the pods that come earlier have left */
    int64_t *unpromised; /* what no stored or sent approval has taken */
    json_t *handled;     /* by cache key, whether each claim so far has its approval */
    json_t *refusals;    /* by kind of pod, the message for those that are over */
};

static int64_t amount_of(const json_t *approval, const struct cap *cap)
{
    return json_integer_value(json_object_get(json_at(approval, "most"), cap->id));
}

static json_t *claim_at(const struct round *round, const char *key)
{
    return json_object_get(round->in->objects->of[KIND_CLAIM], key);
}

static void send_approval(struct round *round, json_t *claim, const json_t *approval)
{
    CLEANUP_FREE char *printed = json_is_object(approval) ? json_print(approval) : NULL;

    actions_set_metadata(round->out, KIND_CLAIM, claim, "annotations", KEY_APPROVAL, printed);
}

/* A write holds only for one version of the claim. Until the cache has another, it may have landed or not. */
static void count_promises(struct round *round)
{
    VEC_FOREACH(key, &round->team->unallocated) {
        json_t *claim = claim_at(round, *key);
        const json_t *on_its_way = json_at(json_object_get(round->sent, *key), "approval");

        VEC_FOREACH(cap, &round->team->caps)
            round->unpromised[cap - round->team->caps.items] -=
                MAX(amount_of(json_at(claim, "approval"), cap), amount_of(on_its_way, cap));
        if (on_its_way)
            send_approval(round, claim, on_its_way);
    }
}

/* Returns whether the claim has that approval, which is NULL for none. A larger one waits until the approvals
 * that are being withdrawn from others are gone. */
static bool set_approval(struct round *round, const char *key, json_t *approval)
{
    json_t *claim = claim_at(round, key);
    const json_t *stored = json_at(claim, "approval");
    const caps *list = &round->team->caps;

    if (!claim || json_object_get(round->sent, key))
        return false;
    if (stored ? json_equal(stored, approval) : !approval)
        return true;
    for (size_t i = 0; i < list->count; i++)
        if (amount_of(approval, &list->items[i]) - amount_of(stored, &list->items[i]) >
            MAX(round->unpromised[i], 0))
            return false;
    for (size_t i = 0; i < list->count; i++)
        round->unpromised[i] -=
            MAX(amount_of(approval, &list->items[i]) - amount_of(stored, &list->items[i]), 0);
    json_object_set_new(round->sent, key,
                        json_build("{s:O?,s:O?}", "version", json_at(claim, "metadata.resourceVersion"),
                                   "approval", approval));
    send_approval(round, claim, approval);
    return false;
}

/* The claims that it is this pod's turn to have approved, as estimate_pod takes them. `ready` becomes false
 * if the pod also waits for another. */
static json_t *claims_to_approve(const struct round *round, const json_t *pod, bool *ready)
{
    json_t *claims = json_object(), *key;
    const char *name;

    json_object_foreach(json_at(pod, "unscheduled.claims"), name, key) {
        json_t *claim = claim_at(round, json_string_value(key));
        const json_t *handled = json_object_get(round->handled, json_string_value(key));

        if (handled)
            *ready &= json_is_true(handled);
        else if (json_at(claim, "wanted") || (!claim && json_object_get(json_at(pod, "ownClaims"), name)))
            json_object_set(claims, name, claim ? claim : json_null());
        else if (!claim)
            *ready = false;
    }
    return claims;
}

static char *kind_of(const json_t *pod, json_t *claims)
{
    CLEANUP(text_clear) struct text kind = {0};
    const char *name;
    json_t *claim;

    text_add(&kind, "%s", json_string_value(json_array_get(json_at(pod, "needs"), 0)));
    json_object_foreach(claims, name, claim) {
        const char *wanted = json_string_value(json_array_get(json_at(claim, "wanted"), 0));

        text_add(&kind, " %s %s", name, wanted ? wanted : "");
    }
    return text_take(&kind);
}

static struct estimate estimate_or_refuse(struct round *round, const json_t *pod, json_t *claims)
{
    const struct approval_inputs *in = round->in;
    const struct estimate_inputs inputs = {&round->team->caps,
                                           round->due,
                                           in->snapshot,
                                           round->kinds,
                                           in->objects->of[KIND_DEVICE_CLASS],
                                           in->flat};
    CLEANUP_FREE char *kind = kind_of(pod, claims);
    struct estimate estimate =
        json_object_get(round->refusals, kind) ? (struct estimate){0} : estimate_pod(&inputs, pod, claims);

    if (!estimate.approvals && estimate.short_cap) {
        CLEANUP_FREE char *needed = cap_format(estimate.short_cap, estimate.needed);

        json_object_set_new(round->refusals, kind,
                            json_sprintf("Needs %s of %s, which is more than the ResourceQuota %s has left",
                                         needed, estimate.short_cap->key,
                                         json_string_at(estimate.short_cap->quota, "metadata.name")));
    }
    if (json_object_get(round->refusals, kind)) {
        actions_warn(round->out, pod, "OverBudget", "%s",
                     json_string_value(json_object_get(round->refusals, kind)));
        timeline_run_within(in->timeline, EVENT_RENEWAL_MS);
    }
    return estimate;
}

static void lift_gate(json_t *pod, struct actions *out)
{
    if (json_object_get(pod, "budgetGate"))
        actions_write(out, WRITE_PATCH, KIND_POD, pod,
                      json_build("{s:{s:o}}", "spec", "schedulingGates",
                                 gates_without(json_at(pod, "unscheduled.gates"), BUDGET_GATE)));
}

static bool approve_claim(struct round *round, const json_t *pod, const char *name, json_t *approval)
{
    const char *key = json_string_value(json_object_get(json_at(pod, "unscheduled.claims"), name));
    json_t *claim = claim_at(round, key);
    bool has_it = set_approval(round, key, approval);

    VEC_FOREACH(cap, &round->team->caps)
        round->due[cap - round->team->caps.items] -= amount_of(approval, cap);
    json_object_set_new(round->handled, key, json_boolean(has_it));
    if (claim && write_has_failed(round->in->failed_writes, WRITE_PATCH, KIND_CLAIM, claim))
        actions_warn(
            round->out, pod, "OverBudget",
            "The API server refuses to annotate the claim %s, so the budget cannot approve it. If it has "
            "opaque parameters, create it with kubectl",
            json_string_at(claim, "metadata.name"));
    return has_it;
}

static void serve(struct round *round, json_t *pod)
{
    bool ready = true;
    json_auto_t *claims = claims_to_approve(round, pod, &ready);
    CLEANUP(estimate_clear) struct estimate estimate = estimate_or_refuse(round, pod, claims);
    const char *name;
    json_t *approval;

    json_object_foreach(estimate.approvals, name, approval)
        ready &= approve_claim(round, pod, name, approval);
    if (estimate.approvals && ready)
        lift_gate(pod, round->out);
    json_object_set_new(round->verdicts, json_string_at(pod, "uid"),
                        estimate.approvals
                            ? json_build("{s:O,s:O,s:b}", "approvals", estimate.approvals, "excludedModels",
                                         estimate.excluded_models, "approved", ready)
                            : json_build("{s:b}", "over", true));
}

static int compare_pods(const void *left, const void *right)
{
    return waiting_order(*(json_t *const *)left, *(json_t *const *)right);
}

static void serve_team(struct round *round, struct team *team)
{
    size_t count = team->caps.count;
    CLEANUP_FREE int64_t *due = xcalloc(count, sizeof(*due)),
                         *unpromised = xcalloc(count, sizeof(*unpromised));
    json_auto_t *handled = json_object(), *refusals = json_object();
    struct round own = *round;

    own.team = team;
    own.due = due;
    own.unpromised = unpromised;
    own.handled = handled;
    own.refusals = refusals;
    for (size_t i = 0; i < count; i++)
        due[i] = unpromised[i] = team->caps.items[i].limit - team->used[i];
    count_promises(&own);
    VEC_SORT(&team->waiting, compare_pods);
    for (int with_room = 1; with_room >= 0; with_room--)
        VEC_FOREACH(pod, &team->waiting)
            if (pod_waits_only_for_gpucarve(*pod) &&
                (json_object_get(own.in->with_room, json_string_at(*pod, "uid")) != NULL) == with_room)
                serve(&own, *pod);
    VEC_FOREACH(key, &team->unallocated)
        if (!json_object_get(handled, *key))
            set_approval(&own, *key, NULL);
}

json_t *budget_approvals_decide(const struct approval_inputs *inputs, json_t *sent, struct actions *out)
{
    CLEANUP(teams_clear) teams list = teams_read(inputs->objects, inputs->snapshot);
    card_kinds kinds = {0};
    struct round round = {.in = inputs, .kinds = &kinds, .sent = sent, .verdicts = json_object(), .out = out};
    const char *key;
    json_t *write;
    void *next;

    json_object_foreach_safe(sent, next, key, write)
        if (!json_equal(json_at(write, "version"),
                        json_at(claim_at(&round, key), "metadata.resourceVersion")))
            json_object_del(sent, key);
    VEC_FOREACH(team, &list) {
        if (team->waiting.count && !kinds.count)
            kinds = card_kinds_of(inputs->snapshot);
        serve_team(&round, team);
    }
    VEC_FREE(&kinds);
    return round.verdicts;
}

void budget_gates_lift(const struct cached_objects *objects, struct actions *out)
{
    const char *key;
    json_t *pod;

    json_object_foreach(objects->of[KIND_POD], key, pod)
        if (json_object_get(pod, "budgetGate") && !has_budget(objects->of[KIND_QUOTA], pod))
            lift_gate(pod, out);
}
