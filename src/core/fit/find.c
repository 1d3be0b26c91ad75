#include "core/fit/find.h"

#include "core/fit/free.h"

static bool has_offers_for(const struct fit_node *node, const struct fit_pod *pod,
                           const struct offer_filter *filter)
{
    VEC_FOREACH(card, &node->cards) {
        if (fit_pod_mismatch(pod, card))
            continue;
        VEC_FOREACH(offer, &card->offers->list)
            if (filter_matches_kind(filter, card->offers, offer))
                return true;
    }
    return false;
}

static bool is_fragmented(const struct fit_node *node, const struct fit_pod *pod, struct fit_options options)
{
    struct fit_supply supply = {0};

    fit_supply_add(&supply, node, pod);
    options.mix_ranks = true;
    return fit_supply_is_enough(&supply, pod) || fit_search(node, pod, options, NULL) == SEARCH_FOUND;
}

enum fit_result fit_find(const struct fit_node *node, const struct fit_pod *pod, struct fit_options options,
                         fit_placements *out)
{
    enum search_result result = fit_search(node, pod, options, out);
    struct fit_options relaxed = options;

    if (result != SEARCH_NONE)
        return result == SEARCH_FOUND ? FIT_FITS : FIT_GAVE_UP;
    VEC_FOREACH(request, &pod->requests)
        if (!has_offers_for(node, pod, &request->filter))
            return FIT_NO_SUCH_CARD;

    relaxed.ignore_holds = true;
    if ((result = fit_search(node, pod, relaxed, NULL)) == SEARCH_FOUND)
        return is_fragmented(node, pod, options) ? FIT_FRAGMENTED : FIT_BUSY;
    relaxed.ignore_closed = true;
    if (result == SEARCH_NONE && (result = fit_search(node, pod, relaxed, NULL)) == SEARCH_FOUND)
        return FIT_CLOSED;
    return result == SEARCH_NONE ? FIT_TOO_LARGE : FIT_GAVE_UP;
}

unsigned fit_most_pieces(const struct fit_node *node, const struct fit_pod *pod,
                         const struct fit_request *request)
{
    const struct fit_options idle = {.ignore_closed = true, .ignore_holds = true};
    struct fit_request fewer = *request;
    struct fit_pod only_that = *pod;
    unsigned count = request->request->count;

    only_that.requests.items = &fewer;
    only_that.requests.count = 1;
    while (count && fit_search(node, &only_that, idle, NULL) != SEARCH_FOUND) {
        count--;
        for (unsigned i = 0; i < fewer.filter.alternative_count; i++)
            if (fewer.filter.alternatives[i].count > 1)
                fewer.filter.alternatives[i].count = count;
    }
    return count;
}

static uint64_t least_but_zero(uint64_t a, uint64_t b)
{
    return !a || (b && b < a) ? b : a;
}

void fit_supply_add(struct fit_supply *supply, const struct fit_node *node, const struct fit_pod *pod)
{
    VEC_FOREACH(card, &node->cards) {
        uint64_t piece_mib = 0;

        if (pod->requests.count != 1 || fit_pod_mismatch(pod, card))
            continue;
        VEC_FOREACH(offer, &card->offers->list)
            if (!offer->closed && filter_selects(&pod->requests.items->filter, card->offers, offer))
                piece_mib = least_but_zero(piece_mib, offer_rated_mib(offer));
        if (piece_mib)
            supply->free_mib += fit_free(card).rated_mib;
        supply->piece_mib = least_but_zero(supply->piece_mib, piece_mib);
    }
}

bool fit_supply_is_enough(const struct fit_supply *supply, const struct fit_pod *pod)
{
    return supply->piece_mib && supply->free_mib / pod->requests.items->request->count >= supply->piece_mib;
}

bool fit_holders_contain(const fit_holders *holders, const struct fit_holder *holder)
{
    VEC_FOREACH(each, holders)
        if (*each == holder)
            return true;
    return false;
}

static int compare_most_holds_first(const void *left, const void *right)
{
    const struct fit_card *a = *(const struct fit_card *const *)left,
                          *b = *(const struct fit_card *const *)right;

    return a->holds.count != b->holds.count ? COMPARE(b->holds.count, a->holds.count)
                                            : COMPARE(b->index, a->index);
}

/* Each of the node's holders once, starting with those on the card that has the most. */
static fit_holders holders_of(const struct fit_node *node)
{
    VEC(const struct fit_card *) cards = {0};
    fit_holders holders = {0};

    VEC_FOREACH(card, &node->cards)
        VEC_PUSH(&cards, card);
    VEC_SORT(&cards, compare_most_holds_first);
    VEC_FOREACH(card, &cards)
        VEC_FOREACH(hold, &(*card)->holds)
            if (!fit_holders_contain(&holders, hold->holder))
                VEC_PUSH(&holders, hold->holder);
    VEC_FREE(&cards);
    return holders;
}

/* Gives `holder` back on `copy` what it has on `node`. */
static void restore(struct fit_node *copy, const struct fit_node *node, const struct fit_holder *holder)
{
    for (size_t i = 0; i < node->cards.count; i++)
        VEC_FOREACH(hold, &node->cards.items[i].holds)
            if (hold->holder == holder)
                fit_card_hold(&copy->cards.items[i], hold->offer, holder);
}

static bool fits(const struct fit_node *node, const struct fit_pod *pod)
{
    return fit_search(node, pod, (struct fit_options){0}, NULL) == SEARCH_FOUND;
}

/* Tries each claim alone. Failing that, it releases them all, and then restores each one that the pod still
 * fits beside. */
fit_holders fit_blockers(const struct fit_node *node, const struct fit_pod *pod)
{
    CLEANUP(fit_node_clear) struct fit_node copy = fit_node_copy(node);
    fit_holders all = holders_of(node), blockers = {0};

    for (size_t i = all.count; i-- > 0 && !blockers.count;) {
        fit_release(&copy, all.items[i]);
        if (fits(&copy, pod))
            VEC_PUSH(&blockers, all.items[i]);
        restore(&copy, node, all.items[i]);
    }
    if (blockers.count)
        VEC_FREE(&all);
    VEC_FOREACH(holder, &all)
        fit_release(&copy, *holder);
    VEC_FOREACH(holder, &all) {
        restore(&copy, node, *holder);
        if (fits(&copy, pod))
            continue;
        fit_release(&copy, *holder);
        VEC_PUSH(&blockers, *holder);
    }
    VEC_FREE(&all);
    return blockers;
}
