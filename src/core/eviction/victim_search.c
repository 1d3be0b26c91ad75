#include "core/eviction/victim_search.h"

#include <sys/param.h>

/* A branch evicts a pod that could also have stayed. These limit them for one set of cards, and in all. */
#define BRANCHES_PER_CARD_SET 2000
#define BRANCHES_MAX 40000
#define CARD_SETS_MAX 128

/* One pass over a list of candidates. Those that it has yet to decide on are off the node. */
struct pass {
    struct victim_search *search;
    struct occupancy *occupancy;
    occupant_refs pods;
    unsigned branch_limit;
};

static bool is_cheaper(const struct eviction_cost *a, const struct eviction_cost *b)
{
    const int order[] = {
        COMPARE(a->broken_budgets, b->broken_budgets),
        COMPARE(a->top_priority, b->top_priority),
        COMPARE(a->pods, b->pods),
        COMPARE(a->priority_sum, b->priority_sum),
        COMPARE(a->cards, b->cards),
        COMPARE(a->age_sum, b->age_sum),
    };

    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (order[i])
            return order[i] < 0;
    return false;
}

/* It also spends the pod's budgets. */
static struct eviction_cost cost_with(const struct victim_search *search, struct eviction_cost cost,
                                      const struct occupant *victim)
{
    int64_t priority = search->moves ? 0 : victim->priority;

    cost.broken_budgets += budgets_spend(&victim->budgets);
    cost.top_priority = cost.pods++ ? MAX(cost.top_priority, priority) : priority;
    cost.priority_sum += priority;
    cost.cards += victim->cards;
    cost.age_sum += search->now_s - victim->created_s;
    return cost;
}

static bool fits(const struct pass *pass)
{
    return pass->search->fits(pass->occupancy, pass->search->context);
}

static bool needs_every_victim(const struct pass *pass)
{
    bool needed = true;

    VEC_FOREACH(pod, &pass->pods)
        if (needed && (*pod)->evicted) {
            occupancy_restore(pass->occupancy, *pod);
            needed = !fits(pass);
            occupancy_evict(pass->occupancy, *pod);
        }
    return needed;
}

/* The waiting pod fits when this is called. A set's cost only grows, so a dear start is not pursued. */
static void decide_from(struct pass *pass, size_t position, struct eviction_cost cost)
{
    struct victim_search *search = pass->search;

    if ((search->moves && cost.broken_budgets) || cost.pods > PLAN_EVICTIONS_MAX ||
        (search->found && cost.pods && !is_cheaper(&cost, &search->best)))
        return;
    if (position == pass->pods.count) {
        if (cost.pods && needs_every_victim(pass) && search->accept(pass->occupancy, search->context)) {
            search->found = true;
            search->best = cost;
        }
        return;
    }

    struct occupant *pod = pass->pods.items[position];

    occupancy_restore(pass->occupancy, pod);

    bool may_stay = fits(pass);

    if (may_stay)
        decide_from(pass, position + 1, cost);
    occupancy_evict(pass->occupancy, pod);
    if (may_stay && search->branches++ >= pass->branch_limit)
        return;
    decide_from(pass, position + 1, cost_with(search, cost, pod));
    budgets_refund(&pod->budgets);
}

/* Returns whether the pod fits with all of them gone. */
static bool run_pass(struct pass *pass, bool decides)
{
    VEC_FOREACH(pod, &pass->pods)
        occupancy_evict(pass->occupancy, *pod);

    bool possible = fits(pass);

    pass->branch_limit = MIN(pass->search->branches + BRANCHES_PER_CARD_SET, BRANCHES_MAX);
    if (possible && decides)
        decide_from(pass, 0, (struct eviction_cost){0});
    VEC_FOREACH(pod, &pass->pods)
        occupancy_restore(pass->occupancy, *pod);
    return possible;
}

/* Those that should stay come first. Many small pods count for more than one large one. */
static int compare_candidates(const void *left, const void *right)
{
    const struct occupant *a = *(struct occupant *const *)left, *b = *(struct occupant *const *)right;
    const int order[] = {
        COMPARE(!budgets_exhausted(&a->budgets), !budgets_exhausted(&b->budgets)),
        COMPARE(b->priority, a->priority),
        COMPARE(a->cards, b->cards),
        COMPARE(a->created_s, b->created_s),
    };

    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (order[i])
            return order[i];
    return COMPARE(a, b);
}

struct used_card {
    size_t position, candidates;
};

typedef VEC(struct used_card) used_cards;

static int compare_cards(const void *left, const void *right)
{
    const struct used_card *a = left, *b = right;

    return a->candidates != b->candidates ? COMPARE(a->candidates, b->candidates)
                                          : COMPARE(a->position, b->position);
}

/* The pod's pieces lie on at most that many cards, so the search tries each such set of cards by itself. */
struct card_sets {
    struct victim_search *search;
    struct occupancy *occupancy;
    const occupant_refs *candidates;
    bool lacks_host_room;
    used_cards cards, chosen;
    unsigned tried;
};

static bool is_on_chosen_card(const struct card_sets *sets, const struct occupant *pod)
{
    VEC_FOREACH(card, &sets->chosen)
        if (occupant_is_on_card(pod, card->position))
            return true;
    return false;
}

static void search_chosen_cards(struct card_sets *sets)
{
    struct pass pass = {.search = sets->search, .occupancy = sets->occupancy};

    VEC_FOREACH(pod, sets->candidates)
        if (sets->lacks_host_room && !is_on_chosen_card(sets, *pod))
            VEC_PUSH(&pass.pods, *pod);
    VEC_FOREACH(pod, sets->candidates)
        if (is_on_chosen_card(sets, *pod))
            VEC_PUSH(&pass.pods, *pod);
    run_pass(&pass, true);
    VEC_FREE(&pass.pods);
}

static void choose_cards(struct card_sets *sets, size_t first, size_t more)
{
    if (!more) {
        sets->tried++;
        search_chosen_cards(sets);
    }
    for (size_t i = first; more && i + more <= sets->cards.count && sets->tried < CARD_SETS_MAX; i++) {
        VEC_PUSH(&sets->chosen, sets->cards.items[i]);
        choose_cards(sets, i + 1, more - 1);
        sets->chosen.count--;
    }
}

bool victim_search_node(struct victim_search *search, struct occupancy *occupancy, occupant_refs *candidates,
                        bool lacks_host_room)
{
    struct card_sets sets = {search, occupancy, candidates, .lacks_host_room = lacks_host_room};

    VEC_SORT(candidates, compare_candidates);

    struct pass all = {.search = search, .occupancy = occupancy, .pods = *candidates};

    if (!candidates->count || !run_pass(&all, false))
        return false;
    for (size_t i = 0; i < occupancy->node->gpus.cards.count; i++) {
        struct used_card card = {.position = i};

        VEC_FOREACH(pod, candidates)
            card.candidates += occupant_is_on_card(*pod, i);
        if (card.candidates)
            VEC_PUSH(&sets.cards, card);
    }
    VEC_SORT(&sets.cards, compare_cards);
    choose_cards(&sets, 0, MIN(search->pieces, sets.cards.count));
    if (sets.tried == CARD_SETS_MAX)
        run_pass(&all, true);
    VEC_FREE(&sets.cards);
    VEC_FREE(&sets.chosen);
    return true;
}
