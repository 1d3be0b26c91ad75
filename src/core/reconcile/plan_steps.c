#include "core/reconcile/plan_steps.h"

#include "core/api/reservation.h"
#include "core/eviction/obstacles.h"
#include "core/reconcile/room_handover.h"

/* The scheduler has its own watch, and may allocate from a card for a moment after the planner has seen it
 * close. */
#define SETTLE_MS 500
#define REALLOCATE_MS 1000

typedef VEC(json_t *) pod_list;

/* One plan, during one run. */
struct progress {
    struct plan_steps *steps;
    const struct stored_plan *stored;
    char *name; /* for the timeline */
    bool moves, is_stored;

    pod_list staying; /* those that it has yet to evict */
    json_t *sent;     /* the one of them whose eviction awaits its answer, or NULL */
    bool ending;      /* one that it has evicted is within its grace period */
    json_t *waiting;  /* the pod that it makes room for, while that is unscheduled */
    json_t *rooms;    /* those that are still needed */
    bool ready;       /* all of those are closed and prepared */
    char *failure;    /* why it evicts no more pods, or NULL */
};

static void progress_clear(struct progress *plan)
{
    free(plan->name);
    free(plan->failure);
    VEC_FREE(&plan->staying);
    json_decref(plan->rooms);
}

static PRINTF(2, 3) void fail(struct progress *plan, const char *format, ...)
{
    struct text reason = {0};
    va_list args;

    if (plan->failure)
        return;
    va_start(args, format);
    text_vadd(&reason, format, args);
    va_end(args);
    plan->failure = text_take(&reason);
}

/* An event is seen by its namespace, so it names no pod of another. */
static char *pod_name_for(const json_t *pod, const json_t *reader)
{
    bool is_neighbour = json_equal(json_at(pod, "metadata.namespace"), json_at(reader, "metadata.namespace"));

    return xstrdup(json_string_at(pod, is_neighbour ? "metadata.name" : "uid"));
}

static void tell_moved(struct progress *plan, const json_t *reference)
{
    const char *key = json_string_at(reference, "pod"), *name = strchr(key, '/') + 1;
    json_auto_t *pod = json_build("{s:{s:s%,s:s},s:O}", "metadata", "namespace", key,
                                  (size_t)(name - key - 1), "name", name, "uid", json_at(reference, "uid"));

    JSON_FOREACH(room, json_at(plan->stored->plan, "rooms"))
        if (json_equal(json_at(room, "replaces"), json_at(reference, "uid")))
            actions_tell(plan->steps->out, pod, "Moved",
                         "Evicted to bring free GPU memory together. Its replacement has room on %s",
                         json_string_at(room, "node"));
}

static void await_eviction(struct progress *plan, json_t *pod)
{
    struct plan_steps *steps = plan->steps;

    if (write_has_failed(steps->failed_writes, WRITE_EVICT, KIND_POD, pod) ||
        timeline_has_lasted(steps->timeline, "moving", json_string_at(pod, "uid"),
                            steps->view->policy.timeout_ms))
        fail(plan, "Kubernetes has refused to evict a pod");
    else
        plan->sent = pod;
}

static void sort_pods(struct progress *plan)
{
    const struct eviction_view *view = plan->steps->view;

    JSON_FOREACH(reference, json_at(plan->stored->plan, "evict")) {
        json_t *pod = pod_referred_to(view->pods, reference);
        bool is_sent =
            timeline_held_before(plan->steps->timeline, "moving", json_string_at(reference, "uid"));

        if (pod && !json_at(pod, "leavingBy"))
            VEC_PUSH(&plan->staying, pod);
        if (is_sent && (!pod || json_at(pod, "leavingBy")))
            tell_moved(plan, reference);
        else if (is_sent)
            await_eviction(plan, pod);
        if (pod_is_overdue(view, pod))
            fail(plan, "a pod on %s has not ended after its grace period", plan->stored->node);
        else
            plan->ending |= json_at(pod, "leavingBy") != NULL;
    }
}

static bool has_ending_pod(const struct eviction_view *view, const char *node)
{
    JSON_FOREACH(pod, json_object_get(view->pods_by_node, node))
        if (json_at(pod, "leavingBy") && !pod_is_overdue(view, pod))
            return true;
    return false;
}

/* The node daemon reopens the cards at `until`, by its own clock. */
static bool is_settled(const struct progress *plan, const json_t *room, const char *key, bool closed)
{
    const struct eviction_view *view = plan->steps->view;
    const json_t *node = json_object_get(view->nodes, json_string_at(room, "node"));
    bool is_kept = json_integer_at(node, "reserved.until") > view->now_s + view->policy.timeout_ms / 2000 &&
                   (!json_true_at(room, "taint") || json_true_at(node, "reservedTaint"));

    return closed && is_kept && timeline_has_lasted(plan->steps->timeline, "closed", key, SETTLE_MS);
}

static const char *why_lost(const struct progress *plan, const json_t *room, const char *key,
                            const json_t *pod, const struct room_state *state)
{
    const struct eviction_view *view = plan->steps->view;
    const char *node = json_string_at(room, "node"),
               *nominated = json_string_at(pod, "unscheduled.nominated");
    bool is_due = !plan->staying.count && !plan->ending && (state->free || !has_ending_pod(view, node));

    if (state->lost)
        return state->lost;
    if (nominated && !streq(nominated, node))
        return "the scheduler is making room on another node";
    if (!is_due || !timeline_has_lasted(plan->steps->timeline, "due", key, view->policy.timeout_ms))
        return NULL;
    return !pod          ? "no replacement has come"
           : state->free ? "the scheduler has not bound the pod"
                         : "it has not become free";
}

static void lose_room(struct progress *plan, const json_t *room, json_t *pod, const char *reason)
{
    const char *node = json_string_at(room, "node");

    fail(plan, "the room on %s is lost: %s", node, reason);
    if (pod && pod != plan->waiting)
        handover_undo(pod, node, plan->steps->out);
}

/* The scheduler erases the allocation of a pod that it cannot bind, and the caches may never show that it was
 * there. The cause may be a pod that is ending, as when a replacement has an anti-affinity to its
 * predecessor. */
static void allocate_when_due(const struct progress *plan, const struct handover *handover, const char *key,
                              bool is_free)
{
    struct timeline *timeline = plan->steps->timeline;
    CLEANUP_FREE char *versions = handover_claim_versions(handover);
    bool allocated = pod_has_devices(handover->objects, handover->pod);
    bool erased =
        !allocated && !timeline_held_before(timeline, versions, key) &&
        (timeline_held_before(timeline, "allocated", key) || timeline_held_before(timeline, "erased", key));
    int64_t wait_ms = plan->ending ? plan->steps->view->policy.timeout_ms : REALLOCATE_MS;

    if (erased && !timeline_has_lasted(timeline, "erased", key, wait_ms))
        return;
    if (allocated || is_free)
        timeline_age_ms(timeline, "allocated", key);
    if (is_free) {
        timeline_age_ms(timeline, versions, key);
        handover_allocate(handover);
    }
}

/* The room as it is to be stored. */
static json_t *updated_room(const json_t *room, const json_t *pod, const struct room_state *state)
{
    json_t *copy = json_deep_copy(room);

    if (pod)
        json_object_update_new(copy, pod_reference(pod));
    if (state->contested)
        json_object_set_new(copy, "taint", json_true());
    return copy;
}

static void advance_room(struct progress *plan, json_t *room)
{
    struct plan_steps *steps = plan->steps;
    CLEANUP_FREE char *key = room_key(plan->stored, room);
    json_t *pod = running_plans_beneficiary(steps->plans, plan->stored, room);
    const json_t *node = json_object_get(steps->view->nodes, json_string_at(room, "node"));
    const struct handover handover = {
        steps->objects, room,      pod, json_true_at(room, "taint") || json_true_at(node, "reservedTaint"),
        steps->now,     steps->out};

    if (json_at(room, "uid") && !json_at(pod, "unscheduled")) {
        if (!json_at(room, "replaces") && plan->staying.count)
            fail(plan, "its pod no longer waits");
        return;
    }
    if (!json_at(room, "replaces"))
        plan->waiting = pod;

    struct room_state state = room_check(
        &steps->checker, room, pod ? pod : room_moved_pod(plan->stored->plan, room, steps->view->pods),
        pod_has_devices(steps->objects, pod));
    const char *lost = why_lost(plan, room, key, pod, &state);
    bool settled = is_settled(plan, room, key, state.closed), is_named = json_at(room, "uid");

    if (!lost && plan->staying.count && handover_was_refused(&handover, steps->failed_writes))
        lost = "the API server refuses to change the pod's claim. If the claim has opaque parameters, create "
               "it with kubectl";
    if (lost) {
        lose_room(plan, room, pod, lost);
        return;
    }

    bool prepared = is_named && plan->is_stored && handover_prepare(&handover);

    allocate_when_due(plan, &handover, key, prepared && settled && state.free);
    /* A replacement may have to wait for its budget until its predecessor has ended. */
    plan->ready &=
        settled && (prepared || json_at(room, "replaces")) && (!state.contested || handover.node_is_tainted);
    json_array_append_new(plan->rooms, updated_room(room, pod, &state));
}

/* The plan may be minutes old, or someone else's. A budget's status can show an eviction before the pod does,
 * so once one is sent, only the API server judges the budgets. */
static void check_evictions(struct progress *plan)
{
    struct eviction_view view = *plan->steps->view;

    view.quotas = NULL; /* The pods that wait for a GPU budget now may be this plan's own replacements. */
    if (!plan->moves && !plan->waiting)
        fail(plan, "its pod no longer waits");
    VEC_FOREACH(pod, &plan->staying) {
        CLEANUP_FREE char *obstacle =
            plan->failure || plan->sent
                ? NULL
                : (plan->moves ? move_obstacle : preemption_obstacle)(&view, *pod, plan->waiting);

        if (obstacle || !streq(json_string_at(*pod, "node"), plan->stored->node))
            fail(plan, "a pod in the way %s", obstacle ? obstacle : "is on another node");
    }
}

static void move_next(struct progress *plan)
{
    struct plan_steps *steps = plan->steps;
    json_t *pod = plan->staying.items[0];
    const char *uid = json_string_at(pod, "uid");

    if (!plan->sent && !steps->moves_left) {
        timeline_restart(steps->timeline, "evicting", plan->name);
        timeline_run_within(steps->timeline, 1000);
        return;
    }
    steps->moves_left -= !plan->sent;
    timeline_age_ms(steps->timeline, "moving", uid);

    struct api_write *write = actions_write(steps->out, WRITE_EVICT, KIND_POD, pod, NULL);

    write->evicts = EVICTED_FOR_MOVE;
    write->log = xasprintf("moving pod %s/%s off %s", json_string_at(pod, "metadata.namespace"),
                           json_string_at(pod, "metadata.name"), plan->stored->node);
}

/* No pod can join a claim that is being deleted. Returns whether none of those deletions is left. */
static bool delete_group_claims(struct progress *plan, const json_t *victim)
{
    const struct eviction_view *view = plan->steps->view;
    bool done = true;

    JSON_FOREACH(key, replacement_ignores_taint(victim) ? json_at(victim, "uses") : NULL) {
        json_t *claim = json_object_get(view->claims, json_string_value(key));

        if (json_at(claim, "groupTerms") && !json_true_at(claim, "leaving") &&
            claim_will_be_freed(view, claim)) {
            actions_write(plan->steps->out, WRITE_DELETE, KIND_CLAIM, claim, NULL);
            done = false;
        }
    }
    return done;
}

/* As the scheduler does, it sets the condition and then deletes, so disruption budgets are only a preference.
 */
static void preempt(struct progress *plan)
{
    struct actions *out = plan->steps->out;
    bool all_marked = true;

    VEC_FOREACH(pod, &plan->staying)
        all_marked &= json_true_at(*pod, "preempted") && delete_group_claims(plan, *pod);
    VEC_FOREACH(pod, &plan->staying) {
        CLEANUP_FREE char *preemptor = pod_name_for(plan->waiting, *pod);

        if (!json_true_at(*pod, "preempted"))
            actions_write(out, WRITE_MERGE_CONDITIONS, KIND_POD, *pod,
                          json_build("{s:{s:[{s:s,s:s,s:s,s:s,s:s}]}}", "status", "conditions", "type",
                                     "DisruptionTarget", "status", "True", "reason", REASON_PREEMPTED,
                                     "message", "gpucarve: preempting to accommodate a higher priority pod",
                                     "lastTransitionTime", plan->steps->now));
        if (!all_marked)
            continue;

        struct api_write *write = actions_write(out, WRITE_DELETE, KIND_POD, *pod, NULL);

        write->evicts = EVICTED_FOR_PREEMPTION;
        write->log =
            xasprintf("preempting pod %s/%s on %s for pod %s/%s", json_string_at(*pod, "metadata.namespace"),
                      json_string_at(*pod, "metadata.name"), plan->stored->node,
                      json_string_at(plan->waiting, "metadata.namespace"),
                      json_string_at(plan->waiting, "metadata.name"));
        actions_tell(out, *pod, "Preempted", "Preempted by pod %s on node %s", preemptor, plan->stored->node);
    }
}

static void tell_waiting_pod(const struct progress *plan)
{
    size_t count = json_array_size(json_at(plan->stored->plan, "evict"));

    if (plan->waiting)
        actions_tell(plan->steps->out, plan->waiting, plan->moves ? "MakingRoom" : "Preempting",
                     plan->moves ? "Moving %zu pod%s to make room on %s"
                                 : "Preempting %zu pod%s of lower priority on %s",
                     count, count == 1 ? "" : "s", plan->stored->node);
}

static void evict(struct progress *plan)
{
    struct timeline *timeline = plan->steps->timeline;

    check_evictions(plan);
    if (timeline_has_lasted(timeline, "evicting", plan->name, plan->steps->view->policy.timeout_ms))
        fail(plan, plan->ready ? "a pod could not be evicted" : "the cards were not closed in time");
    if (plan->failure || !plan->is_stored || !plan->ready)
        return;
    tell_waiting_pod(plan);
    (plan->moves ? move_next : preempt)(plan);
}

/* One whose eviction is on its way may yet go. */
static bool is_staying(const struct progress *plan, const json_t *uid)
{
    VEC_FOREACH(pod, &plan->staying)
        if (json_equal(json_at(*pod, "uid"), uid))
            return *pod != plan->sent;
    return false;
}

/* Only the replacements of the pods that are already evicted keep their rooms. The waiting pod does too, if
 * all that went wrong was with one of those. */
static void abandon(struct progress *plan, json_t *evict)
{
    struct plan_steps *steps = plan->steps;
    bool waiting_keeps_room = false;

    for (size_t i = json_array_size(evict); i-- > 0;)
        if (is_staying(plan, json_at(json_array_get(evict, i), "uid")))
            json_array_remove(evict, i);
    for (size_t i = json_array_size(plan->rooms); i-- > 0;) {
        const json_t *replaces = json_at(json_array_get(plan->rooms, i), "replaces");

        if (replaces ? is_staying(plan, replaces) : plan->staying.count)
            json_array_remove(plan->rooms, i);
        else
            waiting_keeps_room |= !replaces;
    }
    if (plan->waiting && !waiting_keeps_room) {
        handover_undo(plan->waiting, plan->stored->node, steps->out);
        actions_warn(steps->out, plan->waiting, "NoRoomMade", "Gave up making room, since %s", plan->failure);
        json_object_set_new(steps->gave_up, json_string_at(plan->waiting, "uid"),
                            json_build("{s:s,s:b}", "node", plan->stored->node, "moves", plan->moves));
    }
}

json_t *plan_advance(struct plan_steps *steps, const struct stored_plan *stored, bool is_stored)
{
    CLEANUP(progress_clear)
    struct progress plan = {.steps = steps,
                            .stored = stored,
                            .moves = json_true_at(stored->plan, "moves"),
                            .is_stored = is_stored,
                            .rooms = json_array(),
                            .ready = true};
    json_auto_t *next = json_deep_copy(stored->plan);

    sort_pods(&plan);
    plan.name = xasprintf("%s %s %zu", stored->node, stored->id, plan.staying.count);
    JSON_FOREACH(room, json_at(stored->plan, "rooms"))
        advance_room(&plan, room);
    if (plan.staying.count)
        evict(&plan);
    if (plan.failure)
        abandon(&plan, json_at(next, "evict"));
    json_object_set(next, "rooms", plan.rooms);
    if (plan.failure && !json_equal(next, stored->plan))
        strings_add(&steps->out->log_warnings, "gave up all or part of a plan for %s, since %s", stored->node,
                    plan.failure);
    return json_array_size(plan.rooms) ? TAKE(next) : json_null();
}
