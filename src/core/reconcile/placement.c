#include "core/reconcile/placement.h"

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
/* After this many plans, a pod is taken to have a rule that the planner does not see. */
#define PLANS_MAX 3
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
    pending_pods pods;

    bool reviews; /* this run also acts for the pods that need room or quota */
    struct reservations reservations;
    json_t *found_room;
    json_t *without_room; /* the keys of the waiting pods that fit nowhere, which spares their equals the
                             search */
};

void placement_memory_clear(struct placement_memory *memory)
{
    json_decref(TAKE(memory->decisions));
    json_decref(TAKE(memory->found_room));
}

static bool plan_has_failed(struct run *run, const struct pending_pod *pod)
{
    bool refused = json_true_at(pod->object, "planning.unschedulable");
    CLEANUP_FREE char *state = xasprintf("plan %u", pending_pod_plans(pod));

    return timeline_has_lasted(run->in->timeline, state, pod->uid, refused ? REFUSED_MS : UNTRIED_MS);
}

static enum need need_of(struct run *run, const struct pending_pod *pod)
{
    if (claims_were_refused(&run->writes, pod))
        return NEED_QUOTA;
    if (pod->decision || pod->allocated)
        return NEED_NOTHING;
    if (!has_own_claims(pod))
        return pod->gated && !pending_pod_node(pod) ? NEED_PLAN : NEED_NOTHING;
    if (pod->lacks_claims)
        return NEED_PLAN;
    if (pod->gated || !pod->plan)
        return NEED_NOTHING;
    if (pending_pod_node(pod))
        return plan_has_failed(run, pod) ? NEED_FALLBACK : NEED_NOTHING;
    /* A nomination would be the scheduler's, which is making room by preemption. */
    return pending_pod_plans(pod) < PLANS_MAX && !json_at(pod->object, "planning.nominated") ? NEED_ROOM
                                                                                             : NEED_NOTHING;
}

/* A pod whose request cannot be read gets no claim, and is let go to show the scheduler's own message. */
static bool read_pod(struct run *run, struct pending_pod *pending, struct planned_pod *out)
{
    ERROR(err);

    if (planned_pod_read(pending->object, run->in->mode, has_own_claims(pending),
                         run->in->claims.flat && !has_own_claims(pending), out, &err) == 0)
        return true;
    actions_warn(run->writes.out, pending->object, "ClaimNotCreated",
                 "%s. Create the pod again from its original manifest", err.message);
    pending->decision = pending->gated ? json_object() : NULL;
    return false;
}

static void leave_to_scheduler(struct run *run, struct pending_pod *pending, const char *reason)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = {0};

    if (read_pod(run, pending, &pod))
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
    CLEANUP(planned_pod_clear) struct planned_pod pod = {0};

    if (!read_pod(run, pending, &pod))
        return TAKE(pending->decision);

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
    json_auto_t *traits =
        json_build("[O,O?,O?,O]", json_at(pod->object, "needs"), json_at(pod->object, "spec"),
                   json_at(pod->object, "labels"), json_at(pod->object, "metadata.namespace"));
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

/* `needs` has an element for each pod. */
static void plan_pods(struct run *run, const enum need *needs)
{
    unsigned new_plans = 0;

    run->reservations = reservations_make(run->in->objects, run->in->snapshot(run->in->snapshot_context),
                                          &run->pods, run->in->claims.flat);
    for (size_t i = 0; i < run->pods.count; i++) {
        struct pending_pod *pod = &run->pods.items[i];

        if (needs[i] == NEED_ROOM) {
            look_for_room(run, pod);
        } else if (needs[i] == NEED_PLAN && new_plans++ == NEW_PLANS_PER_RUN) {
            timeline_run_within(run->in->timeline, 1);
            run->reviews = false;
            return;
        } else if (needs[i] == NEED_PLAN && !joins_group(run, pod)) {
            pod->decision = plan_pod(run, pod, false);
        }
    }
    /* These come last, so that they keep no room from pods that can have their claims. */
    for (size_t i = 0; run->reviews && i < run->pods.count; i++)
        if (needs[i] == NEED_QUOTA)
            run->pods.items[i].decision = plan_pod(run, &run->pods.items[i], false);
}

static void lead(struct run *run)
{
    struct timeline *timeline = run->in->timeline;
    CLEANUP_FREE enum need *needs = xcalloc(run->pods.count + 1, sizeof(*needs));
    bool wanted[NEED_FALLBACK + 1] = {0};

    for (size_t i = 0; i < run->pods.count; i++) {
        struct pending_pod *pod = &run->pods.items[i];

        wanted[needs[i] = need_of(run, pod)] = true;
        if (needs[i] == NEED_QUOTA)
            json_decref(TAKE(pod->decision));
        if (needs[i] == NEED_FALLBACK ||
            (needs[i] == NEED_PLAN && !run->in->mode && !json_at(pod->object, "placement"))) {
            leave_to_scheduler(run, pod,
                               needs[i] == NEED_FALLBACK ? "Left the choice to the scheduler, which did not take the planned place"
                                                         : "Left the choice to the scheduler, since placement is off");
            needs[i] = NEED_NOTHING;
        }
    }

    bool waiting = wanted[NEED_ROOM] || wanted[NEED_QUOTA];

    run->reviews = waiting && timeline->now_ms >= run->memory->next_review_ms;
    if (wanted[NEED_PLAN] || run->reviews)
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
        if (!(pod->gated || pod->lacks_claims) ||
            !timeline_has_lasted(run->in->timeline, "held", pod->uid, LEADER_SILENCE_MS) || !silent)
            continue;
        if (!pod->decision)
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
        .pods = pending_pods_read(inputs->objects, memory->decisions),
        .found_room = json_object(),
        .without_room = json_object(),
    };

    (inputs->may_plan ? lead : stand_by)(&run);
    json_decref(memory->decisions);
    memory->decisions = json_object();
    VEC_FOREACH(pod, &run.pods)
        json_object_set(memory->decisions, pod->uid, pod->decision);
    pending_pods_clear(&run.pods);
    placement_writes_clear(&run.writes);
    reservations_clear(&run.reservations);
    json_decref(run.found_room);
    json_decref(run.without_room);
}
