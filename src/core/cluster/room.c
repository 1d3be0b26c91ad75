#include "core/cluster/room.h"

#include <sys/param.h>

const char *const health_words[] = {"healthy", "closed", "draining", "drained", "unhealthy"};

struct taken taken_none(const struct shape *shape)
{
    return (struct taken){.shape = shape, .offers = xcalloc(shape->offers.count + 1, sizeof(bool))};
}

void taken_clear(struct taken *taken)
{
    free(TAKE(taken->offers));
}

void taken_add(struct taken *taken, const struct listed *offer)
{
    taken->offers[offer - taken->shape->offers.items] = true;
    usage_add(&taken->usage, &offer->usage);
}

bool taken_allows(const struct taken *taken, const struct listed *offer)
{
    return !taken->offers[offer - taken->shape->offers.items] &&
           counters_allow(&taken->shape->counters, &taken->usage, &offer->usage);
}

static bool is_larger(const struct listed *a, const struct listed *b)
{
    return a->rated_mib != b->rated_mib ? a->rated_mib > b->rated_mib : a->sized > b->sized;
}

/* Equal shares count one by one. */
static const struct listed *largest_free(const struct taken *taken)
{
    const struct listed *largest = NULL;

    VEC_FOREACH(offer, &taken->shape->offers)
        if (!offer->closed && offer->shares <= 1 && (!largest || is_larger(offer, largest)) &&
            taken_allows(taken, offer))
            largest = offer;
    return largest;
}

/* Within a card or slice, what is held comes first. */
static int compare_stretches(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;

    if (a->offer->at_ppm != b->offer->at_ppm)
        return COMPARE(a->offer->at_ppm, b->offer->at_ppm);
    if (!a->holder != !b->holder)
        return a->holder ? -1 : 1;
    return COMPARE(a->offer, b->offer);
}

struct room room_of(const struct cluster_card *card)
{
    CLEANUP(taken_clear) struct taken taken = taken_none(card->shape);
    struct room room = {0};

    VEC_FOREACH(holding, &card->holdings) {
        taken_add(&taken, holding->offer);
        VEC_PUSH(&room.stretches, *holding);
    }
    VEC_FOREACH(offer, &card->shape->offers)
        if (offer->sized && !offer->closed && taken_allows(&taken, offer))
            room.largest_mib = MAX(room.largest_mib, offer->rated_mib);
    for (const struct listed *offer; (offer = largest_free(&taken));) {
        taken_add(&taken, offer);
        VEC_PUSH(&room.stretches, {offer, NULL});
        room.free_mib += offer->rated_mib;
        room.free_shares += offer->sharing == SHARING_TIME_SLICING;
        room.free_pieces++;
    }
    VEC_SORT(&room.stretches, compare_stretches);
    return room;
}

void room_clear(struct room *room)
{
    VEC_FREE(&room->stretches);
}

enum health health_of(const struct cluster_card *card, const char **detail)
{
    enum health health = HEALTH_OK;

    *detail = NULL;
    VEC_FOREACH(offer, &card->shape->offers) {
        const char *fault = after_prefix(offer->closed, "unhealthy: ");

        if (fault) {
            *detail = fault;
            return HEALTH_UNHEALTHY;
        }
        if (streq(offer->closed, "drained")) {
            health = card->holdings.count ? HEALTH_DRAINING : HEALTH_DRAINED;
            *detail = NULL;
        } else if (offer->closed && health == HEALTH_OK) {
            health = HEALTH_CLOSED;
            *detail = offer->closed;
        }
    }
    return health;
}

const char *host_trouble(const struct cluster_node *host)
{
    if (host->node && !json_true_at(host->node, "ready"))
        return "not ready";
    if (json_true_at(host->node, "cordoned"))
        return "cordoned";
    return host->complete ? NULL : "offers incomplete";
}
