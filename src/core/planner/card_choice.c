#include "core/planner/card_choice.h"

#include "core/planner/card_options.h"

#include <sys/param.h>

/* Among choices of equal cost, these prefer the fullest card, then the fullest node, and then the card with
 * the fewest idle cards beside it on its NVLinks and NUMA node. */
#define TIE_PER_FREE_CARD_PART 8e-6
#define TIE_PER_FREE_CARD 1e-7
#define TIE_PER_IDLE_PEER 1e-10

#define ALL_SAME (SAME_MODEL | SAME_NVLINK_GROUP | SAME_NUMA_NODE)

/* A node on which pieces are held for a moment, to measure what they would cost. */
struct trial {
    struct cluster_model *model;
    struct model_node *node;
    const struct planned_pod *pod;
    struct host_amounts host_free; /* with the pod on the node */
};

void card_choice_clear(struct card_choice *choice)
{
    VEC_FREE(&choice->pieces);
}

bool wants_several_pieces(const struct fit_pod *gpus)
{
    VEC_FOREACH(request, &gpus->requests)
        if (request->request->count > 1)
            return true;
    return false;
}

/* Returns the card's room as it was, for `release`. */
static struct card_room hold(struct trial *trial, size_t position, const struct offer *offer)
{
    struct fit_card *card = &trial->node->gpus.cards.items[position];
    struct card_room before = trial->node->rooms[position];

    fit_card_hold(card, offer, NULL);
    trial->node->rooms[position] = card_room_of(&trial->model->forecast, card);
    return before;
}

/* Undoes the card's last hold. */
static void release(struct trial *trial, size_t position, struct card_room before)
{
    struct fit_card *card = &trial->node->gpus.cards.items[position];

    fit_usage_subtract(&card->used, &card->holds.items[--card->holds.count].offer->usage);
    trial->node->rooms[position] = before;
}

static unsigned idle_peers(const struct model_node *node, size_t position)
{
    const struct fit_card *cards = node->gpus.cards.items;
    unsigned peers = 0;

    for (size_t i = 0; i < node->gpus.cards.count; i++)
        if (node->rooms[i].idle)
            peers += (unsigned)node->gpus.cards.count *
                         fit_cards_are_alike(&cards[i], &cards[position], SAME_NVLINK_GROUP) +
                     fit_cards_are_alike(&cards[i], &cards[position], SAME_NUMA_NODE);
    return peers;
}

/* Of all that the trial holds. */
static double cost_of(const struct trial *trial)
{
    const struct model_node *node = trial->node;
    double free_cpu = (double)node->host_free.of[HOST_CPU] / (double)MAX(node->host.of[HOST_CPU], 1);

    if (trial->pod->mode == PLACEMENT_SPREAD)
        return trial->pod->gpus.requests.count ? -node->free_cards / (double)node->gpus.cards.count
                                               : -free_cpu;
    return node->usable -
           usable_room(&trial->model->forecast, node->rooms, node->gpus.cards.count, &trial->host_free) +
           TIE_PER_FREE_CARD * (trial->pod->gpus.requests.count ? node->free_cards : free_cpu);
}

static unsigned neighbours_of(const struct fit_card *card, const struct offer *offer)
{
    unsigned shares = 0;

    VEC_FOREACH(hold, &card->holds)
        if (offer->sharing == SHARING_TIME_SLICING && hold->offer->start == offer->start)
            shares += hold->offer->shares;
    return shares;
}

/* The search for the best piece for one request. */
struct best_piece {
    struct trial *trial;
    size_t card; /* that is being tried */
    bool found;
    struct chosen_piece piece;
    unsigned neighbours;
    double cost;
};

static bool try_piece(const struct offer *offer, void *context)
{
    struct best_piece *best = context;
    struct trial *trial = best->trial;
    unsigned neighbours = neighbours_of(&trial->node->gpus.cards.items[best->card], offer);
    struct card_room before = hold(trial, best->card, offer);
    double cost = cost_of(trial), tie = TIE_PER_FREE_CARD_PART * before.free;

    release(trial, best->card, before);
    if (before.idle)
        tie += TIE_PER_IDLE_PEER * idle_peers(trial->node, best->card);
    cost += trial->pod->mode == PLACEMENT_SPREAD ? -tie : tie;
    /* Rounding errors must not decide: among equals, the order of the cards and of their offers is best. */
    if (!best->found || neighbours < best->neighbours ||
        (neighbours == best->neighbours && cost < best->cost - TIE_PER_IDLE_PEER / 2)) {
        best->found = true;
        best->piece.card = best->card;
        best->piece.offer = *offer;
        best->neighbours = neighbours;
        best->cost = cost;
    }
    return false;
}

/* Takes the cheapest piece for each request from `position` on, the hardest request first. */
static bool choose_one_by_one(struct trial *trial, size_t position, struct card_choice *out)
{
    const struct fit_pod *gpus = &trial->pod->gpus;
    const struct fit_node *cards = &trial->node->gpus;
    struct best_piece best = {.trial = trial, .piece.request = position};

    for (; best.card < cards->cards.count; best.card++)
        if (trial->node->rooms[best.card].free > 0 && !fit_pod_mismatch(gpus, &cards->cards.items[best.card]))
            card_options_visit(&cards->cards.items[best.card], &gpus->requests.items[position].filter,
                               try_piece, &best);
    if (!best.found)
        return false;
    VEC_PUSH(&out->pieces, best.piece);
    out->neighbours += best.neighbours;
    out->cost = best.cost;
    if (position + 1 == gpus->requests.count)
        return true;

    const struct offer *standing =
        best.piece.offer.exact
            ? NULL
            : offers_find(cards->cards.items[best.piece.card].offers, best.piece.offer.name);
    struct card_room before = hold(trial, best.piece.card, standing ? standing : &best.piece.offer);
    bool found = choose_one_by_one(trial, position + 1, out);

    release(trial, best.piece.card, before);
    return found;
}

struct ranked_card {
    size_t position;
    double rank;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_card *a = left, *b = right;

    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->position, b->position);
}

/* fit_search takes the first cards that will do, so it is given them in the order in which they should
 * fill. */
static struct ranked_card *order_cards(const struct trial *trial)
{
    const struct model_node *node = trial->node;
    struct ranked_card *order = xcalloc(node->gpus.cards.count + 1, sizeof(*order));

    for (size_t i = 0; i < node->gpus.cards.count; i++) {
        const struct fit_card *card = &node->gpus.cards.items[i];
        bool time_sliced = card->holds.count && card->holds.items->offer->sharing == SHARING_TIME_SLICING;
        double rank = node->rooms[i].free + TIE_PER_FREE_CARD * idle_peers(node, i);

        order[i] = (struct ranked_card){i, time_sliced                            ? 2 - rank
                                           : trial->pod->mode == PLACEMENT_SPREAD ? -rank
                                                                                  : rank};
    }
    if (trial->pod->own_claims)
        qsort(order, node->gpus.cards.count, sizeof(*order), compare_ranks);
    return order;
}

/* Tries the sets of SAME_ bits from the best to the worst. */
static bool search_best_topology(const struct fit_node *cards, const struct planned_pod *pod, unsigned *same,
                                 fit_placements *out)
{
    struct fit_options options = {.mix_ranks = pod->own_claims, .same = pod->one_model ? SAME_MODEL : 0};
    unsigned required = options.same,
             possible = pod->own_claims && wants_several_pieces(&pod->gpus) ? SAME_MODEL : 0;

    if (fit_search(cards, &pod->gpus, options, NULL) != SEARCH_FOUND)
        return false;
    VEC_FOREACH(card, &cards->cards)
        if (possible)
            possible |= (card->nvlink_group ? SAME_NVLINK_GROUP : 0) | (card->numa_node ? SAME_NUMA_NODE : 0);
    for (options.same = ALL_SAME;; options.same--)
        if ((options.same & required) == required && !(options.same & ~(possible | required)) &&
            fit_search(cards, &pod->gpus, options, out) == SEARCH_FOUND) {
            *same = options.same;
            return true;
        }
}

static double cost_with(struct trial *trial, const fit_placements *placements, size_t first)
{
    if (first == placements->count)
        return cost_of(trial);

    const struct fit_placement *placement = &placements->items[first];
    struct card_room before = hold(trial, placement->card, placement->offer);
    double cost = cost_with(trial, placements, first + 1);

    release(trial, placement->card, before);
    return cost;
}

static bool choose_together(struct trial *trial, struct card_choice *out)
{
    const struct fit_node *cards = &trial->node->gpus;
    CLEANUP_FREE struct ranked_card *order = order_cards(trial);
    struct fit_node ordered = {0}; /* it borrows the holds */
    fit_placements placements = {0};

    for (size_t i = 0; i < cards->cards.count; i++)
        VEC_PUSH(&ordered.cards, cards->cards.items[order[i].position]);

    bool found = search_best_topology(&ordered, trial->pod, &out->same, &placements);

    VEC_FOREACH(placement, &placements) {
        placement->card = order[placement->card].position;
        out->neighbours += neighbours_of(&cards->cards.items[placement->card], placement->offer);
        VEC_PUSH(&out->pieces, {placement->card, placement->request, *placement->offer});
    }
    out->cost = found ? cost_with(trial, &placements, 0) : 0;
    VEC_FREE(&placements);
    VEC_FREE(&ordered.cards);
    return found;
}

bool card_choice_make(struct cluster_model *model, struct model_node *node, const struct planned_pod *pod,
                      struct card_choice *out)
{
    struct trial trial = {.model = model, .node = node, .pod = pod, .host_free = node->host_free};

    host_amounts_add(&trial.host_free, &pod->host, -1);
    *out = (struct card_choice){0};
    if (!pod->gpus.requests.count) {
        out->cost = cost_of(&trial);
        return true;
    }
    if (node->free_cards <= 0)
        return false;
    if (pod->own_claims && !wants_several_pieces(&pod->gpus)) {
        if (choose_one_by_one(&trial, 0, out))
            return true;
        if (pod->gpus.requests.count == 1)
            return false;
        /* The cheapest piece for one container may leave none for the next. */
        card_choice_clear(out);
        out->neighbours = 0;
    }
    return choose_together(&trial, out);
}
