#include "core/cluster/unschedulable.h"

#include "base/format.h"
#include "core/cluster/trial.h"

#include <sys/param.h>

#define NAMED_MAX 4
/* Bounds the search for repeats. A longer list would not be shown anyway. */
#define KNOWN_MAX 64

/* All that the cards which an ask allows could do for one of its wants. */
struct best {
    bool named, suited, selected; /* whether any offer has its name; its isolation too; and its size too */
    struct size largest;
    unsigned pieces; /* on one node */
    strings names;   /* that the offers answer to */
};

static void best_clear(struct best *best)
{
    strings_clear(&best->names);
}

static void remember(strings *known, const char *text)
{
    if (text && known->count < KNOWN_MAX)
        strings_add_once(known, text);
}

static char *why_no_card(const struct snapshot *snapshot, const struct ask *ask)
{
    CLEANUP(strings_clear) strings models = {0}, drivers = {0};
    bool right_model = false, right_driver = false;

    VEC_FOREACH(host, &snapshot->hosts)
        VEC_FOREACH(card, &host->cards) {
            const char *annotation = ask_rules_out(ask, card);

            if (!annotation)
                return NULL;
            right_model |= !streq(annotation, "product");
            right_driver |= streq(annotation, "uuid");
            remember(streq(annotation, "product") ? &models : &drivers,
                     streq(annotation, "product") ? card->product : card->driver_version);
        }
    if (right_driver)
        return xasprintf("no %scard in this cluster has a UUID that " KEY_PREFIX "uuid lists",
                         models.count ? "such " : "");

    CLEANUP_FREE char *known = format_list(right_model ? &drivers : &models, NAMED_MAX);

    if (right_model)
        return xasprintf("no %scard has a driver \"%s\"; there is only %s",
                         ask_annotation(ask, "product") ? "such " : "", ask_annotation(ask, "driver-version"),
                         known);
    return xasprintf("no card's model matches \"%s\"; this cluster has only %s",
                     ask_annotation(ask, "product"), known);
}

static void consider(struct best *best, const struct ask *ask, const struct want *want,
                     const struct shape *shape)
{
    bool sized = size_is_set(&want->request->size);

    VEC_FOREACH(offer, &shape->offers) {
        const char *name = !sized ? offer->resource_name : offer->sized ? offer->family : NULL;

        remember(&best->names, name);
        best->named |= streq(name, want->request->resource_name);
        if (!want_suits(ask, want, offer))
            continue;
        best->suited = true;
        best->selected |= want_selects(ask, want, offer);
        for (int m = 0; m < MEASURE_COUNT; m++)
            best->largest.of[m] = MAX(best->largest.of[m], offer->fit.up_to.of[m]);
    }
}

static struct best best_for(const struct snapshot *snapshot, const struct ask *ask, const struct want *want)
{
    const struct shape *last = NULL;
    struct best best = {0};

    VEC_FOREACH(host, &snapshot->hosts) {
        VEC_FOREACH(card, &host->cards)
            if (card->shape != last && !ask_rules_out(ask, card))
                consider(&best, ask, want, last = card->shape);

        unsigned pieces = trial_most(host, ask, want);
        best.pieces = MAX(best.pieces, pieces);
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

static char *why_not(const struct snapshot *snapshot, const struct ask *ask, const struct want *want)
{
    CLEANUP(best_clear) struct best best = best_for(snapshot, ask, want);
    const struct request *request = want->request;
    const char *where = ask->annotations->choice.length ? "of its choice" : "in this cluster";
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
    if (!best.selected)
        return xasprintf("that name stands for shares, and no card %s gives %u of them together", where,
                         request->count);
    if (sized)
        return xasprintf("each needs a card of its own, and no node has more than %u that could serve",
                         best.pieces);
    return xasprintf("no node has more than %u", best.pieces);
}

char *why_unschedulable(const struct snapshot *snapshot, const struct ask *ask)
{
    char *reason;

    if (!snapshot_card_count(snapshot))
        return NULL;
    VEC_FOREACH(host, &snapshot->hosts)
        if (!host->complete ||
            trial_fits(snapshot, host, ask, &(struct supposition){.all_open = true, .all_free = true}))
            return NULL;
    if ((reason = why_no_card(snapshot, ask)))
        return reason;
    VEC_FOREACH(want, &ask->wants)
        if ((reason = why_not(snapshot, ask, want)))
            return reason;
    return xstrdup("no one node has all of that");
}
