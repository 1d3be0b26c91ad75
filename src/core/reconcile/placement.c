#include "core/reconcile/placement.h"

#include "core/budget/allowance.h"
#include "core/reconcile/budget_approvals.h"
#include "core/reconcile/decision.h"
#include "core/reconcile/placement_writes.h"
#include "core/reconcile/reservations.h"

#include <sys/param.h>

/* The webhook shares the thread, so a large burst is planned over several runs. */
#define NEW_PLANS_PER_RUN 64
/* How often the planner looks for room for the pods that wait. */
#define REVIEW_MS 500
/* A plan has failed once the scheduler has refused the pod, or has not got to it, for this long. The first is
 * its longest back-off. */
#define REFUSED_MS 10000
#define UNTRIED_MS 120000
/* The planner avoids the nodes on which a pod's last plans have failed, for this long after the latest. */
#define REFUSED_NODES_MAX 32
#define AVOID_MS 300000
/* After this long with no sign of the leader's work, every replica lets the gated pods go. */
#define LEADER_SILENCE_MS 15000

enum need {
    NEED_NOTHING,
    NEED_PLAN,     /* it is new */
    NEED_ROOM,     /* it waits with claims that name no node */
    NEED_QUOTA,    /* the API server refuses its claims */
    NEED_FALLBACK, /* its plan has failed */
};

struct run {
    const struct placement_inputs *in;
    struct placement_memory *memory;
    struct placement_writes writes;
    struct running_plans plans;
    pending_pods pods;
    json_t *verdicts; /* of the budgets, to which the pods point */

    bool reviews; /* this run also acts for the pods that need room or quota */
    struct reservations reservations;
    json_t *found_room;
    json_t *without_room; /* the keys of the kinds of waiting pod that fit nowhere */
};

void placement_memory_clear(struct placement_memory *memory)
{
    json_decref(TAKE(memory->decisions));
    json_decref(TAKE(memory->found_room));
    json_decref(TAKE(memory->sent_approvals));
}

static bool plan_has_failed(struct run *run, const struct pending_pod *pod)
{
    bool refused = json_true_at(pod->object, "planning.unschedulable");
    CLEANUP_FREE char *state = xasprintf("plan %u", pending_pod_plans(pod));

    return timeline_has_lasted(run->in->timeline, state, pod->uid, refused ? REFUSED_MS : UNTRIED_MS);
}

static enum need need_of(struct run *run, const struct pending_pod *pod)
{
    if (json_true_at(pod->object, "planning.damaged") || json_true_at(pod->budget, "over"))
        return NEED_NOTHING;
    if (claims_were_refused(&run->writes, pod))
        return NEED_QUOTA;
    if (pod->decision || pod->allocated)
        return NEED_NOTHING;
    if (pod->has_room)
        return pod->lacks_claims ? NEED_PLAN : NEED_NOTHING;
    if (!has_own_claims(pod))
        return pod->gated && !pending_pod_node(pod) ? NEED_PLAN : NEED_NOTHING;
    if (pod->lacks_claims)
        return NEED_PLAN;
    if (pod->gated || !pod->plan)
        return NEED_NOTHING;
    if (pending_pod_node(pod))
        return plan_has_failed(run, pod) ? NEED_FALLBACK : NEED_NOTHING;
    if (!plans_exclude_alike(json_at(pod->plan, "without"), json_at(pod->budget, "excludedModels")))
        return NEED_PLAN;
    /* A nomination would be the scheduler's, which is making room by preemption. */
    return json_at(pod->object, "planning.nominated") ? NEED_NOTHING : NEED_ROOM;
}

/* A pod whose request is damaged can have no claims. It is let go, so that it shows the scheduler's message
 * too. */
static void give_up_if_damaged(struct run *run, struct pending_pod *pod)
{
    if (!json_true_at(pod->object, "planning.damaged") || !(pod->gated || pod->lacks_claims))
        return;
    if (run->in->may_plan)
        actions_warn(run->writes.out, pod->object, "ClaimNotCreated",
                     "the annotation " KEY_REQUEST
                     " does not describe this pod's claims. Create the pod again from its original manifest");
    json_decref(pod->decision);
    pod->decision = pod->gated ? json_object() : NULL;
}

static bool avoids_refused_nodes(struct run *run, const struct pending_pod *pod)
{
    if (!json_at(pod->plan, "refused"))
        return false;

    CLEANUP_FREE char *state = xasprintf("after plan %u", pending_pod_plans(pod));

    return !timeline_has_lasted(run->in->timeline, state, pod->uid, AVOID_MS);
}

/* The pod is not damaged, so its request can be read. */
static struct planned_pod read_pod(struct run *run, const struct pending_pod *pending)
{
    struct planned_pod pod;
    ERROR(ignored);

    planned_pod_read(pending->object, run->in->mode, has_own_claims(pending),
                     run->in->claims.flat && !has_own_claims(pending), &pod, &ignored);
    planned_pod_exclude_models(&pod, json_at(pending->budget, "excludedModels"));
    if (avoids_refused_nodes(run, pending))
        pod.refused = json_to_strings(json_at(pending->plan, "refused"));
    return pod;
}

static void leave_to_scheduler(struct run *run, struct pending_pod *pending, const char *reason)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = read_pod(run, pending);

    pending->decision = decision_for_scheduler(&pod, run->in->claims, pending_pod_plans(pending), reason);
}

static void give_up_plan(struct run *run, struct pending_pod *pending)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = read_pod(run, pending);
    CLEANUP_FREE char *reason = xasprintf("Left the choice to the scheduler, which refused the pod on %.253s",
                                          pending_pod_node(pending));

    while (pod.refused.count >= REFUSED_NODES_MAX)
        strings_remove(&pod.refused, pod.refused.items[0]);
    strings_add(&pod.refused, "%s", pending_pod_node(pending));
    pod.one_model = planner_demands_one_model(&run->reservations.model, &pod);
    pending->decision = decision_for_scheduler(&pod, run->in->claims, pending_pod_plans(pending), reason);
}

static bool joins_group(struct run *run, struct pending_pod *pending)
{
    struct cluster_model *model = &run->reservations.model;
    const char *node = reservations_group_node(&run->reservations, pending->object);

    if (!node)
        return false;
    cluster_model_add_pod(model, cluster_model_node(model, node), pending->object);
    pending->decision = json_build("{s:s,s:o}", "node", node, "reason",
                                   json_sprintf("Chose %s, which has the pod's group", node));
    return true;
}

static json_t *plan_pod(struct run *run, struct pending_pod *pending, bool only_if_room)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = read_pod(run, pending);
    CLEANUP(allowance_clear)
    struct allowance allowance = allowance_make(pending->budget ? run->in->objects->of[KIND_QUOTA] : NULL,
                                                pending->object, json_at(pending->budget, "approvals"));

    allowance_apply(&allowance, &pod);

    CLEANUP(plan_clear) struct plan plan = planner_choose(&run->reservations.model, &pod);

    if (only_if_room && !plan.node)
        return NULL;
    reservations_note_group(&run->reservations, pending->object, plan.node ? plan.node->name : NULL);
    return decision_of_plan(&run->reservations.model, &pod, &plan, run->in->claims,
                            pending_pod_plans(pending));
}

/* The room is kept from the pods behind this one. But the scheduler can usually serve the pod with the claims
 * that it has, so those are replaced only if the room is still there at the next review. */
static void look_for_room(struct run *run, struct pending_pod *pod)
{
    json_t *spec = json_at(pod->object, "spec");
    bool labels_matter = json_at(spec, "affinity") || json_at(spec, "topologySpreadConstraints");
    json_auto_t *traits =
        json_build("[O,O,O?,O,O?,O?]", json_at(pod->object, "needs"), spec,
                   labels_matter ? json_at(pod->object, "labels") : NULL,
                   json_at(pod->object, "metadata.namespace"), json_at(pod->plan, "refused"), pod->budget);
    json_auto_t *key = json_fingerprint(traits);
    CLEANUP_FREE char *printed = json_dumps(key, JSON_ENCODE_ANY);
    json_auto_t *decision = json_object_get(run->without_room, printed) ? NULL : plan_pod(run, pod, true);

    if (!decision)
        json_object_set_new(run->without_room, printed, json_true());
    else if (run->reviews && json_object_get(run->memory->found_room, pod->uid))
        pod->decision = TAKE(decision);
    else
        json_object_set_new(run->found_room, pod->uid, json_true());
}

/* These are planned last, so that they keep no room from pods that can have their claims. They take turns. */
static void retry_refused_claims(struct run *run, const enum need *needs)
{
    unsigned plans = 0;

    for (size_t step = 0; step < run->pods.count && plans < NEW_PLANS_PER_RUN; step++) {
        size_t i = run->memory->quota_turn++ % run->pods.count;

        if (needs[i] == NEED_QUOTA) {
            run->pods.items[i].decision = plan_pod(run, &run->pods.items[i], false);
            plans++;
        }
    }
}

/* `needs` has an element for each pod. */
static void plan_pods(struct run *run, const enum need *needs)
{
    unsigned new_plans = 0;

    run->reservations = reservations_make(run->in->objects, run->in->snapshot(run->in->snapshot_context),
                                          &run->pods, &run->plans, run->in->claims.flat);
    for (size_t i = 0; i < run->pods.count; i++) {
        struct pending_pod *pod = &run->pods.items[i];

        if (needs[i] == NEED_ROOM) {
            look_for_room(run, pod);
        } else if (needs[i] == NEED_FALLBACK) {
            give_up_plan(run, pod);
        } else if (needs[i] != NEED_PLAN) {
            continue;
        } else if (new_plans++ == NEW_PLANS_PER_RUN) {
            timeline_run_within(run->in->timeline, 1);
            run->reviews = false;
            return;
        } else if (pod->has_room) {
            leave_to_scheduler(run, pod,
                               "Gave it the room that was kept for it when its predecessor was moved");
        } else if (!run->in->mode && !json_at(pod->object, "placement")) {
            leave_to_scheduler(run, pod, "Left the choice to the scheduler, since placement is off");
        } else if (!joins_group(run, pod)) {
            pod->decision = plan_pod(run, pod, false);
        }
    }
    if (run->reviews)
        retry_refused_claims(run, needs);
}

static void apply_budgets(struct run *run)
{
    const struct placement_inputs *in = run->in;

    budget_gates_lift(in->objects, run->writes.out);
    if (!json_object_size(in->objects->of[KIND_QUOTA]))
        return;
    if (!run->memory->sent_approvals)
        run->memory->sent_approvals = json_object();

    run->verdicts = budget_approvals_decide(
        &(struct approval_inputs){in->objects, in->snapshot(in->snapshot_context), run->plans.served,
                                  in->failed_writes, in->claims.flat, in->timeline},
        run->memory->sent_approvals, run->writes.out);

    VEC_FOREACH(pod, &run->pods) {
        pod->budget = json_object_get(run->verdicts, pod->uid);
        if (json_true_at(pod->budget, "over"))
            json_decref(TAKE(pod->decision));
    }
}

static void lead(struct run *run)
{
    struct timeline *timeline = run->in->timeline;
    CLEANUP_FREE enum need *needs = xcalloc(run->pods.count + 1, sizeof(*needs));
    bool wanted[NEED_FALLBACK + 1] = {0};

    apply_budgets(run);
    for (size_t i = 0; i < run->pods.count; i++) {
        struct pending_pod *pod = &run->pods.items[i];

        wanted[needs[i] = need_of(run, pod)] = true;
        if (needs[i] == NEED_QUOTA)
            json_decref(TAKE(pod->decision));
        avoids_refused_nodes(run, pod); /* The timeline forgets what a run does not ask about. */
    }

    bool waiting = wanted[NEED_ROOM] || wanted[NEED_QUOTA];

    run->reviews = waiting && timeline->now_ms >= run->memory->next_review_ms;
    if (wanted[NEED_PLAN] || wanted[NEED_FALLBACK] || run->reviews)
        plan_pods(run, needs);
    if (run->reviews) {
        run->memory->next_review_ms = timeline->now_ms + REVIEW_MS;
        json_decref(run->memory->found_room);
        run->memory->found_room = json_incref(run->found_room);
    }
    /* A review that has found nothing is repeated only after some change. */
    if (waiting && (!run->reviews || wanted[NEED_QUOTA] || json_object_size(run->found_room)))
        timeline_run_within(timeline, MAX(run->memory->next_review_ms - timeline->now_ms, 1));
    VEC_FOREACH(pod, &run->pods)
        placement_write(&run->writes, pod);
}

/* A leader that is working through a long queue keeps adding claims, and those come last in the cache. */
static bool leader_is_silent(struct run *run)
{
    const char *key, *newest = "";
    json_t *claim;

    json_object_foreach(run->in->objects->of[KIND_CLAIM], key, claim)
        newest = json_string_at(claim, "plan.node") ? key : newest;
    return timeline_has_lasted(run->in->timeline, "newest plan", newest, LEADER_SILENCE_MS);
}

static void stand_by(struct run *run)
{
    bool silent = run->pods.count && leader_is_silent(run);

    VEC_FOREACH(pod, &run->pods) {
        if (!(pod->gated || pod->lacks_claims) || has_budget(run->in->objects->of[KIND_QUOTA], pod->object) ||
            !timeline_has_lasted(run->in->timeline, "held", pod->uid, LEADER_SILENCE_MS) || !silent)
            continue;
        if (!pod->decision && !json_true_at(pod->object, "planning.damaged"))
            leave_to_scheduler(run, pod,
                               "Left the choice to the scheduler, since no leader has placed the pod");
        placement_write(&run->writes, pod);
    }
}

void placement_decide(const struct placement_inputs *inputs, struct placement_memory *memory,
                      struct actions *out)
{
    struct run run = {
        .in = inputs,
        .memory = memory,
        .writes = {.objects = inputs->objects,
                   .failed = inputs->failed_writes,
                   .may_plan = inputs->may_plan,
                   .timeline = inputs->timeline,
                   .out = out},
        .plans = running_plans_read(inputs->objects, NULL),
        .found_room = json_object(),
        .without_room = json_object(),
    };

    run.pods = pending_pods_read(inputs->objects, memory->decisions, run.plans.served);
    VEC_FOREACH(pod, &run.pods)
        give_up_if_damaged(&run, pod);
    (inputs->may_plan ? lead : stand_by)(&run);
    json_decref(memory->decisions);
    memory->decisions = json_object();
    VEC_FOREACH(pod, &run.pods)
        json_object_set(memory->decisions, pod->uid, pod->decision);
    pending_pods_clear(&run.pods);
    running_plans_clear(&run.plans);
    placement_writes_clear(&run.writes);
    reservations_clear(&run.reservations);
    json_decref(run.verdicts);
    json_decref(run.found_room);
    json_decref(run.without_room);
}
