#include "core/planner/planner.h"

#include "core/cluster/node_filter.h"
#include "core/offer/exact_share.h"
#include "core/planner/pod_rules.h"

#include <sys/param.h>

/* A node that is not in use is left alone, so that it stays free for a large job or can be removed. But some
 * choice of nodes is needed to match their CPU and memory to the pods. So one may be taken while the nodes in
 * use have fewer free cards than this part of the held ones. */
#define SPARE_PART 0.125
/* The scheduler sends pods without GPUs to the emptiest nodes, where they would strand all the cards. So that
 * part grows by this factor of their share of the CPU. */
#define SPARE_PART_PER_UNPLANNED_SHARE 8
/* How many kinds of unused node are remembered while one pod is placed. */
#define TWINS_MAX 16

int planned_pod_read(const json_t *object, enum placement_mode mode, bool own_claims, bool flat,
                     struct planned_pod *out, struct error *err)
{
    const char *text = json_string_at(pod_needs(object), "request");
    enum placement_mode own_mode = placement_of_word(json_string_at(object, "placement"));

    *out = (struct planned_pod){.object = object,
                                .host = pod_host_amounts(object),
                                .mode = own_mode ? own_mode : mode,
                                .own_claims = own_claims};
    if (text && pod_request_parse(text, &out->pod_request, err) < 0)
        return -1;
    out->gpus = fit_pod_make(&out->pod_request, flat);
    return 0;
}

void planned_pod_clear(struct planned_pod *pod)
{
    strings_clear(&pod->refused);
    fit_pod_clear(&pod->gpus);
    pod_request_clear(&pod->pod_request);
}

void plan_clear(struct plan *plan)
{
    card_choice_clear(&plan->cards);
    strings_clear(&plan->devices);
}

bool planner_demands_one_model(const struct cluster_model *model, const struct planned_pod *pod)
{
    const struct fit_options idle = {
        .ignore_closed = true, .ignore_holds = true, .mix_ranks = true, .same = SAME_MODEL};
    bool mixed = false;

    if (!pod->own_claims || !wants_several_pieces(&pod->gpus))
        return false;
    VEC_FOREACH(node, &model->nodes)
        mixed |= node->mixed_models;
    VEC_FOREACH(node, &model->nodes)
        if (mixed && pod_may_use_node(pod->object, node->object) &&
            fit_search(&node->gpus, &pod->gpus, idle, NULL) == SEARCH_FOUND)
            return true;
    return false;
}

static bool spares_unused_nodes(const struct cluster_model *model, const struct planned_pod *pod)
{
    double unplanned = (double)model->of_unplanned_pods.of[HOST_CPU];
    double share = unplanned / MAX(unplanned + (double)model->of_gpu_pods.of[HOST_CPU], 1);

    return pod->mode != PLACEMENT_SPREAD &&
           model->free_cards_in_use >=
               (SPARE_PART + SPARE_PART_PER_UNPLANNED_SHARE * share) * model->held_cards;
}

struct candidate {
    struct model_node *node;
    int64_t preference; /* by the pod's own rules */
    bool wastes_node;
    struct card_choice cards;
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->preference != b->preference)
        return a->preference > b->preference;
    if (a->cards.same != b->cards.same)
        return a->cards.same > b->cards.same;
    if (a->cards.neighbours != b->cards.neighbours)
        return a->cards.neighbours < b->cards.neighbours;
    if (a->wastes_node != b->wastes_node)
        return b->wastes_node;
    return a->cards.cost < b->cards.cost;
}

/* Two unused nodes of one kind would get the same choice. */
static bool are_twins(const struct candidate *a, const struct candidate *b)
{
    const struct fit_node *x = &a->node->gpus, *y = &b->node->gpus;

    if (a->node->in_use || b->node->in_use || a->preference != b->preference ||
        x->cards.count != y->cards.count ||
        memcmp(&a->node->host_free, &b->node->host_free, sizeof(a->node->host_free)) != 0)
        return false;
    for (size_t i = 0; i < x->cards.count; i++)
        if (x->cards.items[i].offers != y->cards.items[i].offers ||
            x->cards.items[i].numa_node != y->cards.items[i].numa_node ||
            x->cards.items[i].nvlink_group != y->cards.items[i].nvlink_group)
            return false;
    return true;
}

static bool has_twin(const struct candidate *candidate, const struct candidate *tried, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (are_twins(candidate, &tried[i]))
            return true;
    return false;
}

struct plan planner_choose(struct cluster_model *model, struct planned_pod *pod)
{
    CLEANUP(pod_rules_clear) struct pod_rules rules = pod_rules_make(model, pod->object);
    json_t *other = json_at(pod_needs(pod->object), "other");
    bool selects = json_at(pod->object, "spec.nodeSelector") || json_at(pod->object, "spec.affinity");
    struct candidate best = {0}, unused[TWINS_MAX];
    size_t unused_count = 0;
    unsigned candidates = 0;

    pod->one_model = planner_demands_one_model(model, pod);
    if (rules.unknown)
        return (struct plan){.unjudged = true};
    cluster_model_measure(model);

    bool spares = spares_unused_nodes(model, pod);

    VEC_FOREACH(node, &model->nodes) {
        struct candidate candidate = {.node = node,
                                      .wastes_node = spares && !node->in_use && node->gpus.cards.count};
        bool has_rules = selects || node->tainted;

        if ((pod->only_node && node != pod->only_node) ||
            !model_node_has_host_room(node, &pod->host, other) ||
            strings_contain(&pod->refused, node->name) ||
            (has_rules && !pod_may_use_node(pod->object, node->object)) ||
            !pod_rules_allow(&rules, node, &candidate.preference))
            continue;
        candidate.preference += has_rules ? pod_preference_for_node(pod->object, node->object) : 0;
        if (!node->in_use && has_twin(&candidate, unused, unused_count)) {
            candidates++;
            continue;
        }
        if (card_choice_make(model, node, pod, &candidate.cards) &&
            (!pod->accepts || pod->accepts(pod, node, &candidate.cards))) {
            candidates++;
            if (!node->in_use && !pod->pod_request.annotations.choice.length && unused_count < TWINS_MAX)
                unused[unused_count++] = candidate;
            if (!best.node || is_better(&candidate, &best)) {
                card_choice_clear(&best.cards);
                best = TAKE(candidate);
            }
        }
        card_choice_clear(&candidate.cards);
    }
    return (struct plan){.node = best.node, .cards = best.cards, .candidates = candidates};
}

void planner_commit(struct cluster_model *model, const struct planned_pod *pod, struct plan *plan,
                    const char *id)
{
    VEC_FOREACH(piece, &plan->cards.pieces) {
        CLEANUP_FREE char *piece_id = xasprintf("%s%zu", id, plan->devices.count);
        uint32_t ppm = (uint32_t)piece->offer.fit.up_to.of[MEASURE_FRACTION];
        const char *card = plan->node->gpus.cards.items[piece->card].name;

        piece->offer.name =
            *VEC_PUSH(&plan->devices, piece->offer.exact ? exact_share_name(card, ppm, piece_id)
                                                         : xstrdup(piece->offer.name));
        cluster_model_hold(model, plan->node, piece->offer.name);
    }
    cluster_model_add_pod(model, plan->node, pod->object);
}

static struct fit_node idle_copies(const struct fit_node *node, unsigned copies)
{
    struct fit_node idle = {0};

    for (unsigned copy = 0; copy < copies; copy++)
        VEC_FOREACH(card, &node->cards)
            VEC_PUSH(&idle.cards, fit_card_idle(card))->index +=
                copy * (node->cards.items[node->cards.count - 1].index + 1);
    return idle;
}

bool planner_choose_on_idle_node(const struct cluster_model *model, const struct planned_pod *pod,
                                 struct fit_node *cards, fit_placements *out)
{
    struct fit_options options = {.same = pod->one_model ? SAME_MODEL : 0};

    VEC_FOREACH(node, &model->nodes)
        if (pod_may_use_node(pod->object, node->object) &&
            fit_search(&node->gpus, &pod->gpus, options, NULL) == SEARCH_FOUND)
            return false;
    options.ignore_closed = true;
    for (unsigned copies = 1; copies <= CLAIM_PIECES_MAX; copies *= 2)
        VEC_FOREACH(node, &model->nodes) {
            if (copies > 1 && copies * node->gpus.cards.count > CLAIM_PIECES_MAX)
                continue;
            fit_node_clear(cards);
            *cards = idle_copies(&node->gpus, copies);
            if (pod_may_use_node(pod->object, node->object) &&
                fit_search(cards, &pod->gpus, options, out) == SEARCH_FOUND)
                return true;
        }
    return false;
}
