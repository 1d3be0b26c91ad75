#include "core/replay/scheduler_model.h"

#include "core/cluster/node_filter.h"
#include "core/planner/pod_rules.h"

#include <math.h>
#include <sys/param.h>

/* The scheduler scores a pod that requests nothing as if it took a little, which spreads such pods too. */
#define SCORE_PER_POD 1e-6

/* NodeResourcesFit with LeastAllocated, plus NodeResourcesBalancedAllocation. */
static double score_of(const struct model_node *node, const struct planned_pod *pod)
{
    double left[HOST_RESOURCE_COUNT];

    for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
        left[r] = (double)(node->host_free.of[r] - pod->host.of[r]) / (double)MAX(node->host.of[r], 1);
    return (left[HOST_CPU] + left[HOST_MEMORY] - fabs(left[HOST_CPU] - left[HOST_MEMORY])) / 2 -
           SCORE_PER_POD * node->pods;
}

static const struct offer *largest_offer(const struct fit_card *card)
{
    const struct offer *largest = NULL;

    VEC_FOREACH(offer, &card->offers->list)
        if (!largest || offer_is_whole_card(offer) ||
            (!offer_is_whole_card(largest) && offer->memory_mib > largest->memory_mib))
            largest = offer;
    return largest;
}

static bool take_whole_cards(const struct model_node *node, const struct planned_pod *pod, chosen_pieces *out)
{
    size_t wanted = 0;

    VEC_FOREACH(request, &pod->gpus.requests)
        wanted += request->request->count;
    VEC_FOREACH(card, &node->gpus.cards)
        if (out->count < wanted && !card->holds.count && card->offers->list.count &&
            !fit_pod_mismatch(&pod->gpus, card))
            VEC_PUSH(out, {.card = (size_t)(card - node->gpus.cards.items), .offer = *largest_offer(card)});
    return out->count == wanted;
}

static bool take_first_fit(const struct model_node *node, const struct planned_pod *pod, chosen_pieces *out)
{
    fit_placements placements = {0};
    bool found = fit_search(&node->gpus, &pod->gpus, (struct fit_options){0}, &placements) == SEARCH_FOUND;

    VEC_FOREACH(placement, &placements)
        VEC_PUSH(out, {placement->card, placement->request, *placement->offer});
    VEC_FREE(&placements);
    return found;
}

struct plan scheduler_model_choose(struct cluster_model *model, const struct planned_pod *pod,
                                   bool whole_cards)
{
    CLEANUP(pod_rules_clear) struct pod_rules rules = pod_rules_make(model, pod->object);
    json_t *other = json_at(pod_needs(pod->object), "other");
    struct plan best = {0};
    double best_score = 0;

    cluster_model_measure(model);
    VEC_FOREACH(node, &model->nodes) {
        CLEANUP(plan_clear) struct plan plan = {.node = node};
        double score = score_of(node, pod);
        int64_t preference = 0;

        if ((best.node && score <= best_score) || (pod->gpus.requests.count && node->free_cards <= 0) ||
            !model_node_has_host_room(node, &pod->host, other) ||
            !(whole_cards ? take_whole_cards : take_first_fit)(node, pod, &plan.cards.pieces) ||
            !pod_may_use_node(pod->object, node->object) || !pod_rules_allow(&rules, node, &preference))
            continue;
        plan_clear(&best);
        best = TAKE(plan);
        best_score = score;
    }
    return best;
}
