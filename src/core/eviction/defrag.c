#include "core/eviction/defrag.h"

#include "core/eviction/obstacles.h"
#include "core/eviction/rooms.h"

#define WHOLE_NODE SIZE_MAX

/* A node, or one of its cards, that might be emptied. */
struct target {
    struct model_node *node;
    size_t card;
    size_t holds;
};

typedef VEC(struct target) targets;

struct hidden_card {
    struct model_node *node;
    struct fit_card *card;
    const struct offers *offers;
};

struct run {
    struct eviction_view *view;
    struct cluster_model *model;
    int64_t now_ms;
    VEC(struct hidden_card) hidden; /* these have no offers for now, so that no pod is moved to them */
    json_t *steps;
};

static bool covers(const struct target *target, size_t card)
{
    return target->card == WHOLE_NODE || target->card == card;
}

static size_t holds_on(const struct target *target)
{
    size_t count = 0;

    for (size_t i = 0; i < target->node->gpus.cards.count; i++)
        count += covers(target, i) ? target->node->gpus.cards.items[i].holds.count : 0;
    return count;
}

static void hide(struct run *run, const struct target *target)
{
    static const struct offers none;

    for (size_t i = 0; i < target->node->gpus.cards.count; i++) {
        struct fit_card *card = &target->node->gpus.cards.items[i];

        if (!covers(target, i))
            continue;
        VEC_PUSH(&run->hidden, {target->node, card, card->offers});
        card->offers = &none;
    }
    target->node->measured = false;
}

/* Shows all but the first `kept` again. */
static void unhide(struct run *run, size_t kept)
{
    while (run->hidden.count > kept) {
        const struct hidden_card *hidden = &run->hidden.items[--run->hidden.count];

        hidden->card->offers = hidden->offers;
        hidden->node->measured = false;
    }
}

static bool is_on_target(const struct occupant *occupant, const struct target *target)
{
    return target->card == WHOLE_NODE ? occupant->claims.count : occupant_is_on_card(occupant, target->card);
}

/* The target is hidden. Gives NULL if some pod has to stay, or fits nowhere else. */
static json_t *plan_moves(struct run *run, const struct target *target, struct occupancy *occupancy)
{
    json_auto_t *rooms = json_array();
    json_t *plan = NULL;
    size_t count = 0;

    VEC_FOREACH(occupant, &occupancy->pods) {
        if (!is_on_target(occupant, target))
            continue;

        CLEANUP_FREE char *obstacle = move_obstacle(run->view, occupant->pod, NULL);

        if (obstacle || count++ == PLAN_EVICTIONS_MAX)
            break;
        occupancy_evict(occupancy, occupant);
        budgets_spend(&occupant->budgets);
    }
    if (!occupancy->has_overdue_pod && !holds_on(target) &&
        rooms_for_replacements(run->view, run->model, occupancy, rooms))
        plan = eviction_plan_make(run->now_ms, true, evicted_references(occupancy), TAKE(rooms));
    VEC_FOREACH(occupant, &occupancy->pods)
        if (occupant->evicted) {
            occupancy_restore(occupancy, occupant);
            budgets_refund(&occupant->budgets);
        }
    return plan;
}

static void try_to_empty(struct run *run, const struct target *target)
{
    CLEANUP(occupancy_clear) struct occupancy occupancy = occupancy_of(run->view, target->node);
    size_t hidden_before = run->hidden.count;

    hide(run, target);
    if (!holds_on(target))
        return;

    json_t *plan = plan_moves(run, target, &occupancy);

    if (!plan) {
        unhide(run, hidden_before);
        return;
    }
    apply_plan(run->view, run->model, target->node, plan);
    json_array_append_new(
        run->steps,
        json_build("{s:s,s:s*,s:o}", "node", target->node->name, "card",
                   target->card == WHOLE_NODE ? NULL : target->node->gpus.cards.items[target->card].name,
                   "plan", plan));
}

static int compare_targets(const void *left, const void *right)
{
    const struct target *a = left, *b = right;

    if (a->holds != b->holds)
        return COMPARE(a->holds, b->holds);
    return a->node != b->node ? COMPARE(b->node, a->node) : COMPARE(b->card, a->card);
}

/* Those with the fewest pieces first, so the idle ones lead. The caller frees the array. */
static targets list_targets(const struct cluster_model *model, bool whole_nodes)
{
    targets all = {0};

    VEC_FOREACH(node, &model->nodes)
        for (size_t i = 0; i < node->gpus.cards.count && !(whole_nodes && i); i++)
            VEC_PUSH(&all, {.node = node, .card = whole_nodes ? WHOLE_NODE : i});
    VEC_FOREACH(target, &all)
        target->holds = holds_on(target);
    VEC_SORT(&all, compare_targets);
    return all;
}

static unsigned count_idle(const struct cluster_model *model, bool whole_nodes)
{
    targets all = list_targets(model, whole_nodes);
    unsigned idle = 0;

    VEC_FOREACH(target, &all)
        idle += !target->holds;
    VEC_FREE(&all);
    return idle;
}

static bool has_pod_that_stays(const struct run *run, const struct target *target)
{
    CLEANUP(occupancy_clear) struct occupancy occupancy = occupancy_of(run->view, target->node);

    VEC_FOREACH(occupant, &occupancy.pods) {
        CLEANUP_FREE char *obstacle =
            is_on_target(occupant, target) ? move_obstacle(run->view, occupant->pod, NULL) : NULL;

        if (obstacle)
            return true;
    }
    return false;
}

/* A target that takes a pod can no longer be emptied. So the first pass fills only those that never could be.
 */
static void empty_all(struct run *run, bool whole_nodes)
{
    targets all = list_targets(run->model, whole_nodes);
    size_t hidden_before = run->hidden.count;

    VEC_FOREACH(target, &all)
        if (!has_pod_that_stays(run, target))
            hide(run, target);
    VEC_FOREACH(target, &all)
        try_to_empty(run, target);
    unhide(run, hidden_before);
    VEC_FREE(&all);

    all = list_targets(run->model, whole_nodes);
    VEC_FOREACH(target, &all)
        try_to_empty(run, target);
    VEC_FREE(&all);
}

static unsigned gain(unsigned before, unsigned after)
{
    return after > before ? after - before : 0;
}

struct defrag defrag_plan(struct eviction_view *view, struct cluster_model *model, int64_t now_ms)
{
    struct run run = {.view = view, .model = model, .now_ms = now_ms, .steps = json_array()};
    unsigned cards = count_idle(model, false), nodes = count_idle(model, true);

    empty_all(&run, true);
    empty_all(&run, false);
    unhide(&run, 0);
    VEC_FREE(&run.hidden);
    return (struct defrag){run.steps, gain(cards, count_idle(model, false)),
                           gain(nodes, count_idle(model, true))};
}
