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
    json_t *sent, *verdicts;
    struct actions *out;

    int64_t *due;        /* of each cap: what the pods that come earlier have left */
    int64_t *unpromised; /* what no stored or sent approval has taken */
    json_t *handled;     /* by cache key, whether each claim so far has its approval */
    json_t *answers;     /* by kind of pod, the last estimate, as answer_for gives it */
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

/* Pods of one kind get the same answer from the same budget. */
static char *kind_of(const json_t *pod, json_t *claims)
{
    json_auto_t *kind = json_build("[O?,O?]", json_array_get(json_at(pod, "needs"), 0), json_at(pod, "spec"));
    const char *name;
    json_t *claim;

    json_object_foreach(claims, name, claim)
        json_array_append_new(kind, json_build("[s,O?,O?]", name, json_array_get(json_at(claim, "wanted"), 0),
                                               json_at(claim, "plan.devices")));

    json_auto_t *fingerprint = json_fingerprint(kind);

    return allocated(json_dumps(fingerprint, JSON_ENCODE_ANY));
}

/* What is left only shrinks during a run. So a refusal stands, and approvals stand while they fit. */
static bool still_holds(const struct round *round, const json_t *answer)
{
    const char *name;
    json_t *approval;

    VEC_FOREACH(cap, &round->team->caps) {
        int64_t sum = 0;

        json_object_foreach(json_at(answer, "approvals"), name, approval)
            sum += amount_of(approval, cap);
        if (sum && sum > round->due[cap - round->team->caps.items])
            return false;
    }
    return answer;
}

/* Gives {"approvals", "excludedModels"}, or {"over", "message"}. */
static json_t *estimate_anew(const struct round *round, const json_t *pod, json_t *claims)
{
    const struct approval_inputs *in = round->in;
    card_kinds kinds = card_kinds_of(in->snapshot, in->objects->of[KIND_NODE], pod);
    const struct estimate_inputs inputs = {
        &round->team->caps, round->due, in->snapshot, &kinds, in->objects->of[KIND_DEVICE_CLASS], in->flat};
    CLEANUP(estimate_clear) struct estimate estimate = estimate_pod(&inputs, pod, claims);
    const struct cap *cap = estimate.short_cap ? estimate.short_cap : round->team->caps.items;
    CLEANUP_FREE char *needed = cap_format(cap, estimate.needed);

    VEC_FREE(&kinds);
    if (estimate.approvals)
        return json_build("{s:O,s:O}", "approvals", estimate.approvals, "excludedModels",
                          estimate.excluded_models);
    return json_build("{s:b,s:o}", "over", true, "message",
                      json_sprintf("Needs %s of %s, which is more than the ResourceQuota %s has left", needed,
                                   cap->key, json_string_at(cap->quota, "metadata.name")));
}

static json_t *answer_for(struct round *round, const json_t *pod, json_t *claims)
{
    CLEANUP_FREE char *kind = kind_of(pod, claims);

    if (!still_holds(round, json_object_get(round->answers, kind)))
        json_object_set_new(round->answers, kind, estimate_anew(round, pod, claims));
    return json_object_get(round->answers, kind);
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
    json_t *verdict = json_copy(answer_for(round, pod, claims)), *approval;
    const char *name;

    json_object_set_new(round->verdicts, json_string_at(pod, "uid"), verdict);
    if (json_true_at(verdict, "over")) {
        actions_warn(round->out, pod, "OverBudget", "%s", json_string_at(verdict, "message"));
        timeline_run_within(round->in->timeline, EVENT_RENEWAL_MS);
        return;
    }
    json_object_foreach(json_at(verdict, "approvals"), name, approval)
        ready &= approve_claim(round, pod, name, approval);
    json_object_set_new(verdict, "approved", json_boolean(ready));
    if (ready)
        lift_gate(pod, round->out);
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
    json_auto_t *handled = json_object(), *answers = json_object();
    struct round own = *round;

    own.team = team;
    own.due = due;
    own.unpromised = unpromised;
    own.handled = handled;
    own.answers = answers;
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
    struct round round = {.in = inputs, .sent = sent, .verdicts = json_object(), .out = out};
    const char *key;
    json_t *write;
    void *next;

    json_object_foreach_safe(sent, next, key, write)
        if (!json_equal(json_at(write, "version"),
                        json_at(claim_at(&round, key), "metadata.resourceVersion")))
            json_object_del(sent, key);
    VEC_FOREACH(team, &list)
        serve_team(&round, team);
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
