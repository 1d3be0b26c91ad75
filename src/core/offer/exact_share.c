#include "core/offer/exact_share.h"

#include <inttypes.h>
#include <sys/param.h>

#define FRACTION(offer) ((offer)->fit.up_to.of[MEASURE_FRACTION])
#define ID_LENGTH_MAX 20

/* From Kubernetes 1.35 a ResourceSlice holds this many devices with counters, and a card's must fit in
 * one. */
#define OFFERS_PER_CARD_MAX 64
/* Standing shares have MPS clients too. */
#define EXACT_SHARES_MAX (MPS_CLIENTS_MAX - 8)

static bool counts_in_millionths(const struct offers *offers, const struct offer *offer)
{
    return offer->sharing == SHARING_MPS && !offer->profile && !offer->shares && offer->sized &&
           FRACTION(offer) && offers->counters.count && offers->counters.total.of[0] == WHOLE_PPM;
}

struct exact_source exact_source_of(const struct offers *offers)
{
    const struct offer *largest = NULL, *whole = NULL;
    unsigned standing = 0;

    VEC_FOREACH(offer, &offers->list) {
        standing += !offer->exact;
        if (offer_is_whole_card(offer))
            whole = offer;
        else if (!offer->exact && counts_in_millionths(offers, offer) &&
                 (!largest || FRACTION(offer) > FRACTION(largest)))
            largest = offer;
    }
    if (!largest || !whole || !largest->memory_mib || standing >= OFFERS_PER_CARD_MAX)
        return (struct exact_source){0};

    return (struct exact_source){.eighth = largest,
                                 .pool_mib = largest->memory_mib * WHOLE_PPM / FRACTION(largest),
                                 .most = MIN(EXACT_SHARES_MAX, OFFERS_PER_CARD_MAX - standing)};
}

static uint64_t ppm_of_memory(const struct exact_source *source, uint64_t mib)
{
    return howmany(MIN(mib, 2 * source->pool_mib) * WHOLE_PPM, source->pool_mib);
}

/* The least size also keeps a share's memory from rounding down to zero, which MPS takes for no limit. */
bool exact_share_is_usable(const struct exact_source *source, uint32_t ppm)
{
    return source->eighth && ppm >= ppm_of_memory(source, MEMORY_MIN_MIB) && ppm < WHOLE_PPM;
}

uint32_t exact_share_ppm(const struct exact_source *source, const struct size *size, uint32_t free_ppm)
{
    if (!source->eighth)
        return 0;

    uint64_t mib = size->of[MEASURE_MEMORY], smallest = ppm_of_memory(source, MEMORY_MIN_MIB);
    uint64_t least =
        MAX(smallest, MAX(size->of[MEASURE_FRACTION], size->of[MEASURE_COMPUTE] * (WHOLE_PPM / 100)));
    uint64_t ppm = MIN(MAX(least, ppm_of_memory(source, mib)), free_ppm);
    bool is_enough = ppm >= least && rated_mib(source->pool_mib * ppm / WHOLE_PPM) >= mib;

    return is_enough && ppm + smallest <= WHOLE_PPM ? (uint32_t)ppm : 0;
}

struct offer exact_share_offer(const struct exact_source *source, uint32_t ppm)
{
    struct offer offer = {
        .sharing = SHARING_MPS,
        .exact = true,
        .memory_mib = source->pool_mib * ppm / WHOLE_PPM,
        .sized = true,
        .fit.up_to.of = {[MEASURE_MEMORY] = rated_mib(source->pool_mib * ppm / WHOLE_PPM),
                         [MEASURE_COMPUTE] = ppm / (WHOLE_PPM / 100),
                         [MEASURE_FRACTION] = ppm},
        .closed = source->eighth->closed,
        .limits_container = source->eighth->limits_container,
        .unusable = source->eighth->unusable,
        .overlapped = source->eighth->overlapped,
    };

    for (unsigned i = 0; i < COUNTERS_MAX; i++)
        if (source->eighth->usage.of[i] == FRACTION(source->eighth))
            offer.usage.of[i] = ppm;
    return offer;
}

char *exact_share_name(const char *card, uint32_t ppm, const char *id)
{
    return xasprintf("%s-mps-%" PRIu32 "ppm-%s", card, ppm, id);
}

uint32_t exact_share_in_name(const char *card, const char *name)
{
    const char *suffix = after_prefix(name, card), *digits = suffix ? after_prefix(suffix, "-mps-") : NULL;

    if (!digits || *digits == '0')
        return 0;

    CLEANUP_FREE char *number = xstrndup(digits, strspn(digits, "0123456789"));
    const char *id = after_prefix(digits + strlen(number), "ppm-");
    size_t length = id ? strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") : 0;
    uint64_t ppm;

    return length && length <= ID_LENGTH_MAX && !id[length] && parse_unsigned(number, WHOLE_PPM - 1, &ppm)
               ? (uint32_t)ppm
               : 0;
}

bool is_exact_share_name(const char *name)
{
    const char *rest = name ? strstr(name, "-mps-") : NULL;

    return rest && exact_share_in_name("", rest);
}
