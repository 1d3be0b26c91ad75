#include "view/status_totals.h"

#include "base/format.h"

#include <inttypes.h>
#include <sys/param.h>

/* A card may have time-sliced slices beside others. */
static struct status_amounts amounts_of(const struct fit_card *card, uint64_t card_mib)
{
    struct status_amounts amounts = {0};
    double shared_mib = 0;
    bool all_shared = true;

    VEC_FOREACH(offer, &card->offers->list) {
        all_shared &= offer->sharing == SHARING_TIME_SLICING;
        if (offer->sharing == SHARING_TIME_SLICING && offer->shares <= 1) {
            amounts.shares++;
            shared_mib += (double)rated_mib(offer->memory_mib) / MAX(offer->replicas, 1);
        }
    }
    if (!all_shared) {
        amounts.mib = card_mib - MIN(card_mib, (uint64_t)(shared_mib + 0.5));
        amounts.cards = !card_mib;
    }
    return amounts;
}

static void add(struct status_amounts *sum, struct status_amounts part)
{
    sum->mib += part.mib;
    sum->shares += part.shares;
    sum->cards += part.cards;
}

void status_totals_add(struct status_totals *totals, const struct fit_card *card,
                       const struct card_layout *layout, bool blocked)
{
    const struct fit_free *room = &layout->free;

    totals->cards++;
    add(&totals->all, amounts_of(card, layout->memory_mib));
    add(blocked ? &totals->blocked : &totals->free,
        (struct status_amounts){room->rated_mib, room->time_sliced_shares,
                                room->pieces && !room->rated_mib && !room->time_sliced_shares});
    if (!blocked)
        totals->largest_mib = MAX(totals->largest_mib, room->largest_request_mib);
}

/* "30Gi of 80Gi and 3 of 4 shares". With NULL for `part`, "80Gi and 4 shares". */
static char *describe(const struct status_amounts *part, const struct status_amounts *all)
{
    CLEANUP(strings_clear) strings phrases = {0};
    CLEANUP_FREE char *memory = format_memory(all->mib), *its_memory = part ? format_memory(part->mib) : NULL;
    const struct {
        uint64_t part, all;
        const char *noun, *rest;
    } counts[] = {
        {part ? part->shares : 0, all->shares, "share", ""},
        {part ? part->cards : 0, all->cards, "card", " of unknown size"},
    };

    if (all->mib)
        strings_add(&phrases, "%s%s%s", part ? its_memory : "", part ? " of " : "", memory);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CLEANUP_FREE char *lead = part ? xasprintf("%" PRIu64 " of ", counts[i].part) : xstrdup("");

        if (counts[i].all)
            strings_add(&phrases, "%s%" PRIu64 " %s%s%s", lead, counts[i].all, counts[i].noun,
                        PLURAL(counts[i].all), counts[i].rest);
    }
    return format_list(&phrases, SIZE_MAX);
}

char *status_totals_describe(const struct status_totals *totals)
{
    CLEANUP_FREE char *room = describe(&totals->free, &totals->all),
                      *blocked = describe(NULL, &totals->blocked);
    CLEANUP_FREE char *largest = format_memory(totals->largest_mib);
    struct text line = {0};

    text_add(&line, "%zu card%s on %zu node%s", totals->cards, PLURAL(totals->cards), totals->nodes,
             PLURAL(totals->nodes));
    if (*room)
        text_add(&line, ": %s free", room);
    if (totals->largest_mib)
        text_add(&line, ", and up to %s in one piece", largest);
    text_add(&line, ".");
    if (*blocked)
        text_add(&line, " That leaves out %s on nodes that take no new pods.", blocked);
    return text_take(&line);
}
