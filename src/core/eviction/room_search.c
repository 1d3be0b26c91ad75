#include "core/eviction/room_search.h"

#include "core/eviction/obstacles.h"
#include "core/eviction/rooms.h"
#include "core/eviction/victim_search.h"

#include <sys/param.h>

/* Like the scheduler, the search stops after this many nodes on which evictions would help. */
#define USEFUL_NODES_MAX 100
/* Each try at placing a set of replacements looks at the whole cluster. This is the most nodes in all. */
#define RELOCATION_NODES_MAX 40000
#define RELOCATIONS_MIN 32

struct attempt {
    const struct eviction_view *view;
    struct cluster_model *model;
    struct waiting_pod *pod;
    int64_t now_ms;
    bool moves;
    bool lacks_host_room; /* on the node that is being searched */
    size_t relocations_left;
    struct room_found found;
};

static bool pod_fits(struct occupancy *occupancy, void *context)
{
    return waiting_pod_fits(((struct attempt *)context)->pod, occupancy->node);
}

/* A replacement that names a claim which is still allocated would take its place, closed or not. */
static bool frees_shared_claim(const struct occupancy *occupancy)
{
    VEC_FOREACH(claim, &occupancy->claims)
        if ((*claim)->shared && !(*claim)->users)
            return true;
    return false;
}

static bool relocate(struct attempt *attempt, const struct occupancy *occupancy, json_t *rooms)
{
    const json_t *room = json_array_get(rooms, 0);

    if (!attempt->relocations_left)
        return false;
    attempt->relocations_left--;
    room_hold(attempt->model, room, attempt->pod->object);

    bool found = rooms_for_replacements(attempt->view, attempt->model, occupancy, rooms);

    room_release(attempt->model, room, attempt->pod->object);
    return found;
}

static bool accept_victims(struct occupancy *occupancy, void *context)
{
    struct attempt *attempt = context;
    json_t *room = waiting_pod_room(attempt->pod, attempt->model, occupancy->node, attempt->view->now_s);
    json_auto_t *rooms = json_array();

    if (json_array_append_new(rooms, room) < 0 || (attempt->moves && !relocate(attempt, occupancy, rooms)))
        return false;
    if (attempt->lacks_host_room || frees_shared_claim(occupancy))
        json_object_set_new(room, "taint", json_true());
    json_decref(attempt->found.plan);
    attempt->found =
        (struct room_found){occupancy->node, eviction_plan_make(attempt->now_ms, attempt->moves,
                                                                evicted_references(occupancy), TAKE(rooms))};
    return true;
}

static bool may_evict(const struct attempt *attempt, const json_t *pod)
{
    const struct eviction_view *view = attempt->view;
    const json_t *waiting = attempt->pod->object;

    if (attempt->moves ? !is_marked_movable(view, pod) : pod_priority(pod) >= pod_priority(waiting))
        return false;

    CLEANUP_FREE char *obstacle = (attempt->moves ? move_obstacle : preemption_obstacle)(view, pod, waiting);

    return !obstacle && !pod_will_leave(view, pod) && !pod_needs_neighbour(waiting, pod);
}

struct ranked_node {
    struct model_node *node;
    int64_t lowest_priority;
    double free_cards;
};

typedef VEC(struct ranked_node) ranked_nodes;

static int compare_nodes(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;

    if (a->lowest_priority != b->lowest_priority)
        return COMPARE(a->lowest_priority, b->lowest_priority);
    return a->free_cards != b->free_cards ? COMPARE(b->free_cards, a->free_cards) : COMPARE(a->node, b->node);
}

/* The nodes that have a candidate, the most promising first. */
static ranked_nodes rank_nodes(const struct attempt *attempt)
{
    ranked_nodes ranked = {0};

    cluster_model_measure(attempt->model);
    VEC_FOREACH(node, &attempt->model->nodes) {
        int64_t lowest = INT64_MAX;

        JSON_FOREACH(pod, json_object_get(attempt->view->pods_by_node, node->name)) {
            int64_t priority = attempt->moves ? 0 : pod_priority(pod);

            if (priority < lowest && may_evict(attempt, pod))
                lowest = priority;
        }
        if (lowest < INT64_MAX && waiting_pod_may_use(attempt->pod, node))
            VEC_PUSH(&ranked, {node, lowest, node->free_cards});
    }
    VEC_SORT(&ranked, compare_nodes);
    return ranked;
}

/* A group's claim is deleted before such a pod is evicted, but a claim that a user made must stay. */
static bool replacement_would_join_claim(const struct occupant *occupant)
{
    VEC_FOREACH(claim, &occupant->claims)
        if ((*claim)->shared && !(*claim)->of_group)
            return replacement_ignores_taint(occupant->pod);
    return false;
}

static bool search_node(struct attempt *attempt, struct victim_search *search, struct model_node *node)
{
    CLEANUP(occupancy_clear) struct occupancy occupancy = occupancy_of(attempt->view, node);
    occupant_refs candidates = {0};

    VEC_FOREACH(occupant, &occupancy.pods)
        if (!occupancy.has_overdue_pod && may_evict(attempt, occupant->pod) &&
            !replacement_would_join_claim(occupant))
            VEC_PUSH(&candidates, occupant);
    attempt->lacks_host_room = !waiting_pod_has_host_room(attempt->pod, node);

    bool useful = victim_search_node(search, &occupancy, &candidates, attempt->lacks_host_room);

    VEC_FREE(&candidates);
    return useful;
}

static void search_nodes(struct attempt *attempt)
{
    struct victim_search search = {.moves = attempt->moves,
                                   .pieces = attempt->pod->pieces,
                                   .now_s = attempt->view->now_s,
                                   .fits = pod_fits,
                                   .accept = accept_victims,
                                   .context = attempt};
    ranked_nodes ranked = rank_nodes(attempt);
    unsigned useful = 0;

    VEC_FOREACH(each, &ranked) {
        if (search.found && !search.best.broken_budgets &&
            (useful >= USEFUL_NODES_MAX || each->lowest_priority > search.best.top_priority))
            break;
        useful += search_node(attempt, &search, each->node);
    }
    VEC_FREE(&ranked);
}

static struct room_found without_evictions(struct attempt *attempt)
{
    VEC_FOREACH(node, &attempt->model->nodes) {
        json_t *room = waiting_pod_may_use(attempt->pod, node)
                           ? waiting_pod_room(attempt->pod, attempt->model, node, attempt->view->now_s)
                           : NULL;

        if (room)
            return (struct room_found){
                node, eviction_plan_make(attempt->now_ms, false, json_array(), json_build("[o]", room))};
    }
    return (struct room_found){0};
}

struct room_found room_search(const struct eviction_view *view, struct cluster_model *model,
                              struct waiting_pod *pod, int64_t now_ms)
{
    struct attempt attempt = {
        .view = view,
        .model = model,
        .pod = pod,
        .now_ms = now_ms,
        .moves = true,
        .relocations_left = MAX(RELOCATION_NODES_MAX / (model->nodes.count + 1), RELOCATIONS_MIN),
    };

    attempt.found = without_evictions(&attempt);
    if (!attempt.found.node)
        search_nodes(&attempt);
    attempt.moves = false;
    if (!attempt.found.node)
        search_nodes(&attempt);
    return attempt.found;
}
