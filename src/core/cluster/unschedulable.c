#include "core/cluster/unschedulable.h"

#include "base/format.h"
#include "core/fit/find.h"
#include "core/offer/exact_share.h"

#include <sys/param.h>

#define NAMED_MAX 4
/* Bounds the search for repeats. A longer list would not be shown anyway. */
#define KNOWN_MAX 64

typedef VEC(struct fit_node) fit_nodes;

/* The most that the cards which a pod allows could do for one of its requests. */
struct best {
    bool named, suited, selected; /* whether any offer has its name; its sharing too; and its size too */
    struct size largest;
    unsigned pieces; /* on one node */
    strings names;   /* the resource names that those cards have */
};

static void best_clear(struct best *best)
{
    strings_clear(&best->names);
}

static void fit_nodes_clear(fit_nodes *nodes)
{
    VEC_CLEAR(nodes, fit_node_clear);
}

static void add_idle_cards(struct fit_node *to, const struct fit_node *from, const struct fit_pod *pod)
{
    VEC_FOREACH(card, &from->cards)
        if (!fit_pod_mismatch(pod, card))
            VEC_PUSH(&to->cards, fit_card_idle(card));
}

static bool have_same_offers(const struct fit_node *a, const struct fit_node *b)
{
    size_t same = 0;

    while (same < a->cards.count && same < b->cards.count &&
           a->cards.items[same].offers == b->cards.items[same].offers &&
           a->cards.items[same].numa_node == b->cards.items[same].numa_node &&
           a->cards.items[same].nvlink_group == b->cards.items[same].nvlink_group)
        same++;
    return same == a->cards.count && same == b->cards.count;
}

static void add_if_distinct(fit_nodes *nodes, struct fit_node *node)
{
    VEC_FOREACH(known, nodes)
        if (have_same_offers(known, node))
            return;
    VEC_PUSH(nodes, TAKE(*node));
}

/* One idle node of each kind, with only the cards that the pod allows. The snapshot does not say which nodes
 * can reach an attachable card, so each gets all of them. */
static fit_nodes distinct_idle_nodes(const struct snapshot *snapshot, const struct fit_pod *pod)
{
    CLEANUP(fit_node_clear) struct fit_node attachable = {0};
    fit_nodes nodes = {0};

    VEC_FOREACH(node, &snapshot->nodes)
        if (node->attachable)
            add_idle_cards(&attachable, &node->gpus, pod);
    VEC_FOREACH(node, &snapshot->nodes) {
        CLEANUP(fit_node_clear) struct fit_node idle = {0};

        if (!node->attachable)
            add_idle_cards(&idle, &node->gpus, pod);
        add_idle_cards(&idle, &attachable, pod);
        add_if_distinct(&nodes, &idle);
    }
    return nodes;
}

static void remember(strings *known, const char *text)
{
    if (text && known->count < KNOWN_MAX)
        strings_add_once(known, text);
}

static char *why_no_card(const struct snapshot *snapshot, const struct fit_pod *pod)
{
    CLEANUP(strings_clear) strings models = {0}, drivers = {0};
    bool right_model = false, right_driver = false;

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            enum card_mismatch mismatch = fit_pod_mismatch(pod, card);

            if (!mismatch)
                return NULL;
            right_model |= mismatch != MISMATCH_PRODUCT;
            right_driver |= mismatch == MISMATCH_UUID;
            if (mismatch == MISMATCH_PRODUCT)
                remember(&models, card->product);
            else
                remember(&drivers, card->driver_version);
        }
    if (right_driver)
        return xasprintf("no %scard in this cluster has a UUID that " KEY_PREFIX "uuid lists",
                         models.count ? "such " : "");

    CLEANUP_FREE char *known = format_list(right_model ? &drivers : &models, NAMED_MAX);

    if (right_model)
        return xasprintf("no %scard has a driver \"%s\"; there is only %s", pod->product ? "such " : "",
                         pod->driver_version, known);
    return xasprintf("no card's model matches \"%s\"; this cluster has only %s", pod->product, known);
}

static void consider(struct best *best, const struct offer_filter *filter, const struct offers *offers)
{
    bool sized = size_is_set(&filter->size);

    VEC_FOREACH(offer, &offers->list) {
        const char *name = !sized ? offer->resource_name : offer->sized ? offers->family : NULL;

        remember(&best->names, name);
        best->named |= streq(name, filter->resource_name);
        if (!filter_matches_kind(filter, offers, offer))
            continue;
        best->suited = true;
        best->selected |= filter_selects(filter, offers, offer);
        for (int m = 0; m < MEASURE_COUNT; m++)
            best->largest.of[m] = MAX(best->largest.of[m], offer->fit.up_to.of[m]);
    }
}

static void consider_exact_shares(struct best *best, const struct offer_filter *filter,
                                  const struct offers *offers)
{
    struct exact_source source = exact_source_of(offers);
    uint64_t *largest = &best->largest.of[MEASURE_MEMORY];

    /* The largest leaves room for the smallest, and a MiB for rounding. */
    if (source.eighth && filter_matches_kind(filter, offers, source.eighth))
        *largest = MAX(*largest, source.pool_mib - MIN(source.pool_mib, MEMORY_MIN_MIB + 1));
}

static struct best best_for(const fit_nodes *nodes, const struct fit_pod *pod,
                            const struct fit_request *request)
{
    struct best best = {0};

    VEC_FOREACH(node, nodes) {
        unsigned pieces = fit_most_pieces(node, pod, request);

        best.pieces = MAX(best.pieces, pieces);
        VEC_FOREACH(card, &node->cards) {
            consider(&best, &request->filter, card->offers);
            if (pod->exact_shares)
                consider_exact_shares(&best, &request->filter, card->offers);
        }
    }
    return best;
}

static char *why_no_name(const struct request *request, struct best *best, const char *where)
{
    const char *profile = after_prefix(request->resource_name, "nvidia.com/mig-");
    CLEANUP(strings_clear) strings alike = {0};

    if (!best->names.count)
        return xasprintf("no card %s serves a request for a size", where);
    VEC_FOREACH(name, &best->names)
        if (!profile == !after_prefix(*name, "nvidia.com/mig-"))
            strings_add(&alike, "%s", *name);

    CLEANUP_FREE char *known = format_list(alike.count ? &alike : &best->names, 2L * NAMED_MAX);
    return xasprintf("no card %s offers %s%s, only %s", where, size_is_set(&request->size) ? "sizes of " : "",
                     request->resource_name, known);
}

static char *why_too_large(const struct request *request, const struct best *best, const char *where)
{
    const char *piece = request->isolation == ISOLATION_MPS ? "MPS share" : "piece";
    struct size bound = {0};

    for (int m = 0; m < MEASURE_COUNT; m++)
        if (request->size.of[m] > best->largest.of[m])
            bound.of[m] = best->largest.of[m];
    if (!size_is_set(&bound))
        return xasprintf("no %s %s is of that size", piece, where);

    CLEANUP_FREE char *size = format_size(&bound);
    return xasprintf("the largest %s %s is %s", piece, where, size);
}

/* NULL if some node could serve this request by itself. */
static char *why_not(const fit_nodes *nodes, const struct fit_pod *pod, const struct fit_request *each)
{
    CLEANUP(best_clear) struct best best = best_for(nodes, pod, each);
    const struct request *request = each->request;
    const char *where = request->choice ? "of its choice" : "in this cluster";
    bool sized = size_is_set(&request->size);

    if (best.pieces >= request->count)
        return NULL;
    if (!best.named)
        return why_no_name(request, &best, where);
    if (!best.suited)
        return xasprintf("no card %s gives that %s", where,
                         request->isolation == ISOLATION_MPS ? "as an MPS share"
                                                             : "as a slice or a whole card");
    if (!best.selected && sized)
        return why_too_large(request, &best, where);
    if (!best.selected && each->context.flat && request->count <= CLAIM_SHARES_MAX &&
        each->filter.alternatives->kind == ALTERNATIVE_NOT_SHARED)
        return xstrdup("that name stands for shares, and its claim was written with \"workarounds: off\", "
                       "under which a count above 1 means whole cards or slices");
    if (!best.selected)
        return xasprintf("that name stands for shares, and no card %s gives %u of them together", where,
                         request->count);
    if (request->same & (SAME_NVLINK_GROUP | SAME_NUMA_NODE))
        return xasprintf(
            "no node has more than %u that are %s, as " KEY_PREFIX "topology demands", best.pieces,
            request->same & SAME_NVLINK_GROUP ? "whole cards joined by NVLink" : "on one known NUMA node");
    if (sized)
        return xasprintf("each needs a card of its own, and no node has more than %u that could serve",
                         best.pieces);
    return xasprintf("no node has more than %u", best.pieces);
}

char *unschedulable_reason(const struct snapshot *snapshot, const struct fit_pod *pod)
{
    if (!snapshot_card_count(snapshot))
        return NULL;
    VEC_FOREACH(node, &snapshot->nodes)
        if (!node->complete)
            return NULL;

    CLEANUP(fit_nodes_clear) fit_nodes nodes = distinct_idle_nodes(snapshot, pod);
    char *reason;

    VEC_FOREACH(node, &nodes)
        if (fit_search(node, pod, (struct fit_options){.ignore_closed = true}, NULL) != SEARCH_NONE)
            return NULL;
    if ((reason = why_no_card(snapshot, pod)))
        return reason;
    VEC_FOREACH(request, &pod->requests)
        if ((reason = why_not(&nodes, pod, request)))
            return reason;
    return xstrdup("no one node has all of that");
}
