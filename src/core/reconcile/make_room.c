#include "core/reconcile/make_room.h"

#include "core/eviction/obstacles.h"
#include "core/eviction/room_search.h"
#include "core/eviction/rooms.h"
#include "core/reconcile/budget_use.h"
#include "core/reconcile/node_reservations.h"
#include "core/reconcile/plan_steps.h"
#include "core/reconcile/reservations.h"

#include <sys/param.h>

/* The webhook shares the thread. */
#define SEARCHES_PER_RUN 16
#define MINUTE_MS 60000
#define BACKOFF_DOUBLINGS_MAX 5
/* Marks and budgets can run out with no change to any object. */
#define RECHECK_MS 30000

typedef VEC(json_t *) pod_list;

struct run {
    const struct make_room_inputs *in;
    struct make_room_memory *memory;
    struct actions *out;
    struct eviction_view view;
    struct running_plans plans;
    unsigned moves_left;
    unsigned searches; /* that have had to look for evictions */
    struct make_room_result result;
};

void make_room_memory_clear(struct make_room_memory *memory)
{
    json_decref(TAKE(memory->unsaved));
    json_decref(TAKE(memory->backoffs));
    VEC_FREE(&memory->moves);
}

static void save_plan(struct run *run, const char *node, const char *id, json_t *plan)
{
    json_object_set_new(json_ensure(run->memory->unsaved, node, json_object()), id, plan);
}

/* A plan that cannot be written is forgotten too, so that it holds no room for ever. */
static void forget_saved_plans(struct run *run)
{
    const char *name, *id;
    json_t *plans, *plan;
    void *next_node, *next_plan;

    json_object_foreach_safe(run->memory->unsaved, next_node, name, plans) {
        const json_t *node = json_object_get(run->in->objects->of[KIND_NODE], name);

        json_object_foreach_safe(plans, next_plan, id, plan) {
            const json_t *stored = json_object_get(json_at(node, "evictionPlans"), id);
            /* A plan that was ended before it showed may still be on its way. It is then ended again. */
            bool is_saved = json_is_null(plan) ? !stored : json_equal(plan, stored);

            if (is_saved || timeline_has_lasted(run->in->timeline, "unsaved", id, run->in->policy.timeout_ms))
                json_object_del(plans, id);
        }
        if (!json_object_size(plans))
            json_object_del(run->memory->unsaved, name);
    }
}

static void back_off(struct run *run, const char *uid, const json_t *failure)
{
    json_t *record = json_ensure(run->memory->backoffs, uid, json_build("{s:[]}", "nodes"));
    json_int_t failures = json_integer_at(record, "failures");
    int64_t wait_ms = run->in->policy.timeout_ms << MIN(failures, BACKOFF_DOUBLINGS_MAX);

    json_object_update_new(record, json_build("{s:I,s:I}", "failures", failures + 1, "until",
                                              (json_int_t)run->in->timeline->now_ms + wait_ms));
    if (json_true_at(failure, "moves"))
        json_object_set_new(record, "moves", json_true());
    else
        json_array_append(json_at(record, "nodes"), json_at(failure, "node"));
}

static void forget_old_records(struct run *run)
{
    struct make_room_memory *memory = run->memory;
    int64_t now_ms = run->in->timeline->now_ms;
    const char *uid;
    json_t *backoff;
    void *next;

    json_object_foreach_safe(memory->backoffs, next, uid, backoff)
        if (now_ms >
            json_integer_at(backoff, "until") + (run->in->policy.timeout_ms << BACKOFF_DOUBLINGS_MAX))
            json_object_del(memory->backoffs, uid);
    while (memory->moves.count && memory->moves.items[0] <= now_ms - MINUTE_MS)
        VEC_REMOVE(&memory->moves, memory->moves.items);
    run->moves_left = run->in->policy.moves_per_minute - (unsigned)memory->moves.count;
}

static void advance_plans(struct run *run)
{
    const struct make_room_inputs *in = run->in;
    json_auto_t *gave_up = json_object();
    struct plan_steps steps = {
        .objects = in->objects,
        .view = &run->view,
        .plans = &run->plans,
        .checker = {.view = &run->view,
                    .snapshot = in->snapshot(in->snapshot_context),
                    .resource_slices = in->objects->of[KIND_RESOURCE_SLICE]},
        .failed_writes = in->failed_writes,
        .now = in->now,
        .timeline = in->timeline,
        .out = run->out,
        .moves_left = run->moves_left,
        .gave_up = gave_up,
    };
    const char *uid;
    json_t *value;

    VEC_FOREACH(stored, &run->plans.list) {
        bool is_stored = !json_object_get(json_object_get(run->memory->unsaved, stored->node), stored->id);
        json_auto_t *next = plan_advance(&steps, stored, is_stored);

        if (!json_equal(next, stored->plan))
            save_plan(run, stored->node, stored->id, TAKE(next));
    }
    room_checker_clear(&steps.checker);
    for (; run->moves_left > steps.moves_left; run->moves_left--)
        VEC_PUSH(&run->memory->moves, in->timeline->now_ms);
    json_object_foreach(gave_up, uid, value)
        back_off(run, uid, value);
}

static int compare_waiting(const void *left, const void *right)
{
    return waiting_order(*(json_t *const *)left, *(json_t *const *)right);
}

static bool is_backing_off(const struct run *run, const json_t *pod)
{
    struct timeline *timeline = run->in->timeline;
    const json_t *backoff = json_object_get(run->memory->backoffs, json_string_at(pod, "uid"));
    int64_t left_ms = json_integer_at(backoff, "until") - timeline->now_ms;

    if (backoff && left_ms > 0)
        timeline_run_within(timeline, left_ms);
    return backoff && left_ms > 0;
}

/* The pods that wait, in the order in which they are served. Unless `all`, only those that some running pod
 * might make way for. */
static pod_list find_waiting(const struct run *run, bool all)
{
    const struct eviction_view *view = &run->view;
    int64_t lowest = INT64_MAX, lowest_movable = INT64_MAX;
    pod_list waiting = {0};
    const char *key;
    json_t *pod;

    json_object_foreach(view->pods, key, pod)
        if (pod_waits_for_room(view, pod) &&
            !json_object_get(run->plans.served, json_string_at(pod, "uid")) &&
            !pod_lacks_approval(run->in->objects, pod) && !is_backing_off(run, pod))
            VEC_PUSH(&waiting, pod);
    json_object_foreach(waiting.count ? view->pods : NULL, key, pod) {
        if (!json_object_get(pod, "node") || !json_true_at(pod_needs(pod), "gpu"))
            continue;
        lowest = view->policy.preemption ? MIN(lowest, pod_priority(pod)) : lowest;
        if (pod_priority(pod) < lowest_movable && is_marked_movable(view, pod))
            lowest_movable = pod_priority(pod);
    }
    VEC_SORT(&waiting, compare_waiting);
    while (!all && waiting.count && pod_priority(waiting.items[waiting.count - 1]) <= lowest &&
           pod_priority(waiting.items[waiting.count - 1]) < lowest_movable)
        waiting.count--;
    return waiting;
}

/* Adds the pod's claims to the set. Returns false if another pod, such as one of its group, has added one. */
static bool claims_are_new(json_t *seen, const json_t *pod)
{
    bool all_new = true;
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod, "unscheduled.claims"), name, key) {
        all_new &= !json_object_get(seen, json_string_value(key));
        json_object_set_new(seen, json_string_value(key), json_true());
    }
    return all_new;
}

/* Pods of one kind get the same answer. */
static char *kind_of(const struct eviction_view *view, const json_t *pod)
{
    json_auto_t *kind =
        json_build("[O?,O?,O?,O?,O?]", json_at(pod, "needs"), json_at(pod, "traits"), json_at(pod, "labels"),
                   json_at(pod, "metadata.namespace"), json_at(pod, "unscheduled.neverPreempts"));
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod, "unscheduled.claims"), name, key) {
        const json_t *claim = json_object_get(view->claims, json_string_value(key));

        json_array_append(kind, json_array_get(json_at(claim, "wanted"), 0));
        json_array_append(kind, json_at(claim, "plan.refused"));
        json_array_append(kind, json_at(claim, "approval"));
    }

    json_auto_t *fingerprint = json_fingerprint(kind);

    return allocated(json_dumps(fingerprint, JSON_ENCODE_ANY));
}

/* What has failed for the pod before is tried again only if there is no other way. */
static struct room_found search_for(const struct run *run, struct cluster_model *model,
                                    struct waiting_pod *pod)
{
    const json_t *failed = json_object_get(run->memory->backoffs, json_string_at(pod->object, "uid"));
    struct eviction_view view = run->view;
    strings *refused = &pod->planned.refused;
    size_t refused_before = refused->count;

    view.policy.defragment = json_true_at(failed, "moves") ? DEFRAGMENT_OFF : view.policy.defragment;
    JSON_FOREACH(node, json_at(failed, "nodes"))
        strings_add_once(refused, json_string_value(node));

    struct room_found found = room_search(&view, model, pod, run->in->now_ms);

    if (found.node || !failed)
        return found;
    while (refused->count > refused_before)
        free(refused->items[--refused->count]);
    return room_search(&run->view, model, pod, run->in->now_ms);
}

static bool share_a_card(const struct model_node *node, const json_t *a, const json_t *b)
{
    VEC_FOREACH(card, &node->gpus.cards)
        if (room_is_on_card(a, node, card) && room_is_on_card(b, node, card))
            return true;
    return false;
}

static bool has_pods_left(const struct run *run, const json_t *plan)
{
    JSON_FOREACH(reference, json_at(plan, "evict"))
        if (pod_referred_to(run->view.pods, reference))
            return true;
    return false;
}

/* What victims leave over on a closed card is given out before it reopens, or any pod could take it. That
 * waits until they have ended, since a more urgent pod or other room may come meanwhile. */
static bool is_left_over(const struct run *run, const struct room_found *found)
{
    const json_t *wanted = json_array_get(json_at(found->plan, "rooms"), 0);
    bool after_evictions = false;

    VEC_FOREACH(stored, &run->plans.list)
        JSON_FOREACH(room, json_at(stored->plan, "rooms")) {
            if (!share_a_card(found->node, room, wanted))
                continue;
            if (has_pods_left(run, stored->plan))
                return false;
            after_evictions |= json_array_size(json_at(stored->plan, "evict")) > 0;
        }
    return after_evictions;
}

static bool victims_have_just_ended(const struct run *run)
{
    bool any = false;

    VEC_FOREACH(stored, &run->plans.list)
        if (json_array_size(json_at(stored->plan, "evict")) && !has_pods_left(run, stored->plan)) {
            any |= !timeline_held_before(run->in->timeline, "ended", stored->id);
            timeline_age_ms(run->in->timeline, "ended", stored->id);
        }
    return any;
}

/* Returns whether the pod has a place now. */
static bool serve(struct run *run, struct cluster_model *model, json_t *object)
{
    CLEANUP(waiting_pod_clear) struct waiting_pod pod;
    ERROR(doubt);

    if (waiting_pod_read(&run->view, model, object, &pod, &doubt) < 0) {
        actions_warn(run->out, object, "NoRoomMade", "Evicts nobody for this pod, since %s", doubt.message);
        return false;
    }

    struct room_found found = search_for(run, model, &pod);
    json_auto_t *plan = found.plan;
    size_t evictions = json_array_size(json_at(plan, "evict"));

    run->searches += !found.node || evictions;
    if (!found.node && pod.written.unknown_selector)
        actions_warn(run->out, object, "NoRoomMade",
                     "Evicts nobody for this pod, since the planner cannot evaluate its selector %.300s",
                     pod.written.unknown_selector);
    else if (!found.node && pod.has_refused_nodes)
        actions_warn(
            run->out, object, "NoRoomMade",
            "Evicts nobody on %s, since the scheduler has refused this pod there for a cause that the "
            "planner cannot see",
            pod.planned.refused.items[0]);
    if (!found.node)
        return false;
    /* The pod waits for its turn, rather than preempt. */
    if (json_true_at(found.plan, "moves") &&
        run->moves_left < MIN(evictions, run->in->policy.moves_per_minute)) {
        timeline_run_within(run->in->timeline, 1000);
        return false;
    }
    run->moves_left -= json_true_at(found.plan, "moves") ? (unsigned)MIN(evictions, run->moves_left) : 0;
    apply_plan(&run->view, model, found.node, found.plan);
    if (evictions || is_left_over(run, &found))
        save_plan(run, found.node->name, json_string_at(object, "uid"), TAKE(plan));
    return true;
}

/* When there are too many kinds of pod for one run, those that found no room take turns. */
static void serve_all(struct run *run, const pod_list *waiting)
{
    const struct make_room_inputs *in = run->in;
    CLEANUP(reservations_clear)
    struct reservations future = reservations_after_evictions(in->objects, in->snapshot(in->snapshot_context),
                                                              &run->plans, &run->view);
    json_auto_t *claims = json_object(), *without_room = json_object();
    size_t skipped = TAKE(run->memory->first_search);
    const char *key;
    json_t *pod;

    json_object_foreach(run->plans.beneficiaries, key, pod)
        claims_are_new(claims, pod);
    VEC_FOREACH(each, waiting) {
        CLEANUP_FREE char *kind = kind_of(&run->view, *each);

        if (!claims_are_new(claims, *each) || json_object_get(without_room, kind))
            continue;
        if (json_object_size(without_room) >= skipped && run->searches == SEARCHES_PER_RUN) {
            run->memory->first_search = json_object_size(without_room);
            run->result.wants_search = true;
            return;
        }
        if (json_object_size(without_room) < skipped || !serve(run, &future.model, *each))
            json_object_set_new(without_room, kind, json_true());
    }
    timeline_run_within(in->timeline, RECHECK_MS);
}

struct make_room_result make_room_decide(const struct make_room_inputs *inputs,
                                         struct make_room_memory *memory, struct actions *out)
{
    struct run run = {
        .in = inputs,
        .memory = memory,
        .out = out,
        .view = cached_objects_view(inputs->objects, inputs->policy, inputs->now_ms / 1000, inputs->flat)};

    memory->unsaved = memory->unsaved ? memory->unsaved : json_object();
    memory->backoffs = memory->backoffs ? memory->backoffs : json_object();
    forget_saved_plans(&run);
    forget_old_records(&run);
    run.plans = running_plans_read(inputs->objects, memory->unsaved);

    bool has_new_room = victims_have_just_ended(&run);
    pod_list waiting = has_new_room || inputs->may_search ? find_waiting(&run, has_new_room) : (pod_list){0};

    if (run.plans.list.count || waiting.count)
        eviction_view_index(&run.view, inputs->objects->of[KIND_DISRUPTION_BUDGET], &run.plans.list);
    if (run.plans.list.count)
        advance_plans(&run);
    if (waiting.count)
        serve_all(&run, &waiting);

    CLEANUP(running_plans_clear)
    struct running_plans next = running_plans_read(inputs->objects, memory->unsaved);

    node_reservations_write(inputs->objects, &next, run.view.now_s, inputs->policy.timeout_ms,
                            inputs->timeline, out);
    run.result.searched = waiting.count;
    run.result.has_plans = next.list.count;
    VEC_FREE(&waiting);
    eviction_view_clear(&run.view);
    running_plans_clear(&run.plans);
    return run.result;
}
