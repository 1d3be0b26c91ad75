#include "core/planner/usable_room.h"

#include "core/planner/card_options.h"

#include <sys/param.h>

/* Without this bonus, two shares of 40% would take a card each, so as to leave no unusable 20%. Any weight
 * above a third prevents that for every size. */
#define IDLE_CARD_WEIGHT 0.5
#define STRANDED_WEIGHT 1.0
#define KNOWN_ROOMS 16384

/* The cache is direct-mapped, and trusts the hash: a collision could only cost packing. */
struct known_room {
    uint64_t hash;
    struct card_room room;
};

void forecast_clear(struct forecast *forecast)
{
    request_mix_clear(&forecast->mix);
    free(TAKE(forecast->known));
}

bool forecast_update(struct forecast *forecast)
{
    if (!request_mix_weigh(&forecast->mix))
        return false;
    free(TAKE(forecast->known));
    return true;
}

static uint64_t mixed(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ (value >> 29);
}

static bool accept_any(UNUSED const struct offer *offer, UNUSED void *context)
{
    return true;
}

/* The kinds whose annotations allow the card, as bits. */
static uint32_t kinds_allowing(const struct request_mix *mix, const struct fit_card *card)
{
    uint32_t kinds = 0;

    for (size_t k = 0; k < mix->weighed.count; k++)
        if (!mix->weighed.items[k]->pod_request.annotations.choice.length ||
            !fit_pod_mismatch(&mix->weighed.items[k]->gpus, card))
            kinds |= 1U << k;
    return kinds;
}

static struct card_room measure(const struct request_mix *mix, const struct fit_card *card)
{
    struct card_room room = {.free = card_free_part(card)};

    room.idle = room.free > 0 && !card->holds.count;
    for (size_t k = 0; room.free > 0 && k < mix->weighed.count; k++)
        if (card_options_visit(card, &mix->weighed.items[k]->gpus.requests.items->filter, accept_any, NULL))
            room.serves |= 1U << k;
    return room;
}

struct card_room card_room_of(struct forecast *forecast, const struct fit_card *card)
{
    uint64_t hash = mixed((uintptr_t)card->offers), exact_ppm = 0;

    /* The order of the holds does not matter, and of exact shares only the sum does. */
    VEC_FOREACH(hold, &card->holds)
        if (hold->offer->exact)
            exact_ppm += hold->offer->fit.up_to.of[MEASURE_FRACTION];
        else
            hash += mixed(mixed((uintptr_t)hold->offer));
    hash = mixed(hash + mixed(exact_ppm));
    if (!forecast->known)
        forecast->known = xcalloc(KNOWN_ROOMS, sizeof(*forecast->known));

    struct known_room *known = &forecast->known[hash % KNOWN_ROOMS];

    if (known->hash != hash)
        *known = (struct known_room){hash, measure(&forecast->mix, card)};

    struct card_room room = known->room;

    room.serves &= kinds_allowing(&forecast->mix, card);
    return room;
}

double stranded_cards(const double host_per_card[HOST_RESOURCE_COUNT], const struct host_amounts *host_free,
                      double free_cards)
{
    double supplied = free_cards;

    for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
        if (host_per_card[r] > 0)
            supplied = MIN(supplied, (double)MAX(host_free->of[r], 0) / host_per_card[r]);
    return free_cards - supplied;
}

double usable_room(const struct forecast *forecast, const struct card_room *rooms, size_t count,
                   const struct host_amounts *host_free)
{
    double free_for[MIX_KINDS_MAX] = {0}, free_cards = 0, usable = 0;
    unsigned cards_for[MIX_KINDS_MAX] = {0};

    for (const struct card_room *room = rooms; room < rooms + count; room++) {
        free_cards += room->free;
        usable += room->idle ? IDLE_CARD_WEIGHT * room->free : 0;
        for (uint32_t kinds = room->serves; kinds; kinds &= kinds - 1) {
            free_for[__builtin_ctz(kinds)] += room->free;
            cards_for[__builtin_ctz(kinds)]++;
        }
    }
    /* For a single piece, stranded_cards counts CPU and memory. A sharp limit would make the planner leave
     * room for one more pod on every node. */
    for (size_t k = 0; k < forecast->mix.weighed.count; k++) {
        const struct request_kind *kind = forecast->mix.weighed.items[k];

        if (kind->cards == 1 || (cards_for[k] >= kind->cards && host_amounts_fit(&kind->host, host_free)))
            usable += kind->weight * free_for[k];
    }
    return usable - STRANDED_WEIGHT * stranded_cards(forecast->host_per_card, host_free, free_cards);
}
