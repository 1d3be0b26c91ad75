#include "core/offer/offer.h"

#include "core/card/geometry.h"
#include "core/offer/shares.h"

#include <ctype.h>
#include <sys/param.h>

#define MEMORY(offer) ((offer)->fit.up_to.of[MEASURE_MEMORY])
#define COMPUTE(offer) ((offer)->fit.up_to.of[MEASURE_COMPUTE])

/* The run of counters through which the slices, the shares and the whole card exclude each other. */
struct span {
    unsigned first, count;
};

static void offer_clear(struct offer *offer)
{
    free(offer->name);
    free(offer->resource_name);
}

/* As NVIDIA's DRA driver names it: gpu-0-mig-1g5gb-me-20-0 for 1g.5gb+me. */
static char *slice_name(const struct card *card, const struct profile *profile, unsigned start)
{
    struct text name = {0};

    text_add(&name, "gpu-%u-mig-", card->number);
    for (const char *c = profile->name; *c; c++)
        if (*c != '.')
            text_add(&name, "%c", isalnum((unsigned char)*c) ? *c : '-');
    text_add(&name, "-%u-%u", profile->id, start);
    return text_take(&name);
}

static struct offer slice_offer(const struct card *card, const struct profile *profile, unsigned start)
{
    const struct profile *full = card_full_profile(card);
    bool is_full = profile->size == full->size && card->memory_mib;

    return (struct offer){
        .name = slice_name(card, profile, start),
        .profile = profile,
        .start = start,
        .memory_mib = profile->memory_mib,
        .fit.up_to.of = {[MEASURE_MEMORY] = rated_mib(is_full ? card->memory_mib : profile->memory_mib),
                         [MEASURE_COMPUTE] = 100 * profile->compute_slices / MAX(full->compute_slices, 1),
                         [MEASURE_FRACTION] = (uint64_t)WHOLE_PPM * profile->size / MAX(full->size, 1)},
    };
}

static struct offer card_offer(const struct card *card, const struct card_config *config)
{
    const struct profile *full = config->through_slice ? card_full_profile(card) : NULL;
    uint64_t memory_mib = card->memory_mib ? card->memory_mib : config->memory_mib;

    return (struct offer){
        .name = xasprintf("gpu-%u", card->number),
        .memory_mib = full ? full->memory_mib : memory_mib,
        .resource_name = xstrdup(config->resource_name),
        .sized = memory_mib > 0,
        .fit.up_to.of = {[MEASURE_MEMORY] = rated_mib(memory_mib),
                         [MEASURE_COMPUTE] = 100,
                         [MEASURE_FRACTION] = WHOLE_PPM},
    };
}

/* The size of the best sized offer from `first` on that has less than `memory_mib`; zero if there is none. */
static struct size best_below(const struct offers *offers, size_t first, uint64_t memory_mib)
{
    const struct offer *best = NULL;

    for (size_t i = first; i < offers->list.count; i++) {
        const struct offer *offer = &offers->list.items[i];

        if (offer->sized && MEMORY(offer) < memory_mib &&
            (!best || MEMORY(offer) > MEMORY(best) ||
             (MEMORY(offer) == MEMORY(best) && COMPUTE(offer) > COMPUTE(best))))
            best = offer;
    }
    return best ? best->fit.up_to : (struct size){0};
}

/* Sets the lower bounds of the offers from `first` on, so that each serves only the requests that are too
 * large for the next smaller one. */
static void set_ranges(struct offers *offers, size_t first)
{
    for (size_t i = first; i < offers->list.count; i++) {
        struct offer *offer = &offers->list.items[i];

        offer->fit.above = offer->hardware_above = best_below(offers, first, MEMORY(offer));
    }
}

static void add_shares(struct offers *offers, const struct offer *whole, const struct share_config *config,
                       const struct division *division, struct span span)
{
    size_t first = offers->list.count;
    unsigned clients = division->client_limit ? counters_add(&offers->counters, division->client_limit,
                                                             "clients-%u", whole->start)
                                              : 0;

    VEC_FOREACH(size, &division->sizes) {
        struct offer share = {
            .profile = whole->profile,
            .start = whole->start,
            .rank = whole->rank,
            .sharing = config->sharing,
            .shares = size->shares,
            .replicas = config->replicas,
            .memory_mib = size->memory_mib,
            .sized = config->sharing == SHARING_MPS,
        };

        for (int m = 0; m < MEASURE_COUNT; m++)
            share.fit.up_to.of[m] = whole->fit.up_to.of[m] * size->part / division->budget;
        MEMORY(&share) = size->rated_mib;
        for (unsigned i = 0; i < span.count; i++)
            share.usage.of[span.first + i] = size->part;
        if (division->client_limit)
            share.usage.of[clients] = 1;

        for (unsigned i = 0; i < size->count; i++) {
            share.name = xasprintf("%s-%s-%u", whole->name, size->label, i);
            share.resource_name = xstrdup(size->resource_name);
            VEC_PUSH(&offers->list, share);
        }
    }
    if (division->overlaps)
        set_ranges(offers, first);
}

/* Adds the shares of `whole`, a card or slice, and then `whole` itself unless they replace it. */
static void add_shared(struct offers *offers, struct offer whole, const struct share_config *config,
                       const struct division *division, struct span span)
{
    size_t first = offers->list.count;

    if (!span.count && division->overlaps)
        span = (struct span){counters_add(&offers->counters, division->budget, "shares-%u", whole.start), 1};
    add_shares(offers, &whole, config, division, span);
    if (division->replaces_whole) {
        offer_clear(&whole);
        return;
    }

    struct size largest_share = best_below(offers, first, MEMORY(&whole));

    whole.fit.above = whole.hardware_above;
    if (largest_share.of[MEASURE_MEMORY] > whole.fit.above.of[MEASURE_MEMORY])
        whole.fit.above = largest_share;
    for (unsigned i = span.first; i < span.first + span.count; i++)
        whole.usage.of[i] = offers->counters.total.of[i];
    VEC_PUSH(&offers->list, whole);
}

/* Of two profiles at one placement, a request by size gets the one with more memory, then the one with more
 * compute, then the one without a suffix such as "+me". */
static bool is_better_for_size(const struct profile *a, const struct profile *b)
{
    if (a->memory_mib != b->memory_mib)
        return a->memory_mib > b->memory_mib;
    if (a->compute_slices != b->compute_slices)
        return a->compute_slices > b->compute_slices;
    return strlen(a->name) != strlen(b->name) ? strlen(a->name) < strlen(b->name) : a < b;
}

static bool serves_sizes(const struct geometry *geometry, const struct placement *placement)
{
    VEC_FOREACH(other, &geometry->placements)
        if (other->start == placement->start && other->profile->size == placement->profile->size &&
            is_better_for_size(other->profile, placement->profile))
            return false;
    return true;
}

/* Adds every placement, and takes over the geometry's counters with `budget` for each unit of memory. */
static struct span add_on_demand(struct offers *offers, const struct card *card, struct geometry *geometry,
                                 uint32_t budget, bool whole_offered)
{
    offers->counters = TAKE(geometry->counters);
    for (unsigned i = 0; i < geometry->unit_counters; i++)
        offers->counters.total.of[i] = budget;

    VEC_FOREACH(placement, &geometry->placements) {
        struct offer *offer =
            VEC_PUSH(&offers->list, slice_offer(card, placement->profile, placement->start));
        bool is_full = placement->profile->size == card_full_profile(card)->size;

        offer->resource_name = profile_resource_name(placement->profile->name);
        offer->sized = serves_sizes(geometry, placement) && !(is_full && whole_offered);
        offer->usage = placement->usage;
        for (unsigned i = 0; i < geometry->unit_counters; i++)
            offer->usage.of[i] *= budget;
        for (const struct offer *earlier = offers->list.items; earlier < offer; earlier++)
            offer->rank += earlier->sized && MEMORY(earlier) == MEMORY(offer);
    }
    set_ranges(offers, 0);
    return (struct span){0, geometry->unit_counters};
}

static void add_card(struct offers *offers, const struct card *card, const struct card_config *config)
{
    CLEANUP(geometry_clear) struct geometry geometry = {0};
    struct offer whole = card_offer(card, config);

    if (config->layout == LAYOUT_ON_DEMAND)
        geometry = geometry_of(card);

    struct share_source source =
        share_source_of(card, config->through_slice ? card_full_profile(card) : NULL, whole.memory_mib);
    CLEANUP(division_clear)
    struct division division = division_make(
        &config->shares, &source, OFFERS_OVERLAPPING_MAX - 1 - (unsigned)geometry.placements.count);
    struct span span =
        add_on_demand(offers, card, &geometry, MAX(division.budget, 1), !division.replaces_whole);

    whole.hardware_above = best_below(offers, 0, MEMORY(&whole));
    add_shared(offers, whole, &config->shares, &division, span);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;

    if (MEMORY(a) != MEMORY(b))
        return COMPARE(MEMORY(a), MEMORY(b));
    return COMPUTE(a) != COMPUTE(b) ? COMPARE(COMPUTE(a), COMPUTE(b)) : COMPARE(a->start, b->start);
}

/* Nothing overlaps but the shares of one slice, so any slice that is large enough may serve. */
static void add_layout(struct offers *offers, const struct card *card, const struct card_config *config)
{
    VEC(struct offer) slices = {0};

    VEC_FOREACH(slice, &config->slices)
        if (card_profile(card, slice->profile_id))
            VEC_PUSH(&slices, slice_offer(card, card_profile(card, slice->profile_id), slice->start));
    VEC_SORT(&slices, compare_sizes);

    VEC_FOREACH(whole, &slices) {
        const struct slice_config *slice = card_config_slice(config, whole->profile->id, whole->start);
        struct share_source source = share_source_of(card, whole->profile, whole->memory_mib);
        CLEANUP(division_clear)
        struct division division =
            division_make(&slice->shares, &source, OFFERS_OVERLAPPING_MAX / (unsigned)slices.count - 1);

        whole->resource_name = xstrdup(slice->resource_name);
        whole->sized = true;
        whole->rank = (unsigned)(whole - slices.items);
        add_shared(offers, *whole, &slice->shares, &division, (struct span){0});
    }
    VEC_FREE(&slices);
}

struct offers offers_make(const struct card *card, const struct card_config *config)
{
    struct offers offers = {0};

    if (config->excluded)
        return offers;
    offers.family = xstrdup(config->resource_name);
    if (config->layout == LAYOUT_FIXED || config->layout == LAYOUT_KEPT)
        add_layout(&offers, card, config);
    else
        add_card(&offers, card, config);
    return offers;
}

void offers_clear(struct offers *offers)
{
    VEC_CLEAR(&offers->list, offer_clear);
    counters_clear(&offers->counters);
    free(TAKE(offers->family));
}

struct offer *offers_find(const struct offers *offers, const char *name)
{
    VEC_FOREACH(offer, &offers->list)
        if (streq(offer->name, name))
            return offer;
    return NULL;
}

static const struct slice *slice_of(const struct offer *offer, const struct slice *slices, size_t count)
{
    for (size_t i = 0; offer->profile && i < count; i++)
        if (slices[i].profile_id == offer->profile->id && slices[i].start == offer->start)
            return &slices[i];
    return NULL;
}

void offers_respect(struct offers *offers, const struct card *card, const struct slice *slices, size_t count)
{
    bool fills_card = count == 1 && slice_uuid(card, slices) &&
                      card_profile(card, slices->profile_id) == card_full_profile(card);
    struct usage taken = {0};
    size_t known = 0;

    if (!count)
        return;
    VEC_FOREACH(offer, &offers->list)
        if (slice_of(offer, slices, count)) {
            usage_add(&taken, &offer->usage);
            known++;
        }

    VEC_FOREACH(offer, &offers->list) {
        const struct slice *slice = slice_of(offer, slices, count);

        if (slice && slice_uuid(card, slice)) {
            /* It cannot be cut smaller, so it serves any size that it holds. */
            offer->sized = true;
            offer->fit.above = offer->hardware_above = (struct size){0};
            offer->rank = (unsigned)(slice - slices);
        } else if (fills_card && offer_is_whole_card(offer)) {
            offer->sized = false; /* that slice stands in for the card, and has its own offer for sizes */
        } else if (known < count || !counters_allow(&offers->counters, &taken, &offer->usage)) {
            offer->closed = "overlaps a slice that gpucarve did not make";
            offer->unusable = offer->overlapped = true;
        } else {
            offer->rank += (unsigned)count;
        }
    }
}

uint64_t offer_rated_mib(const struct offer *offer)
{
    if (offer->sharing == SHARING_TIME_SLICING)
        return 0;
    return offer->sized ? MEMORY(offer) : rated_mib(offer->memory_mib);
}

uint64_t offer_part_mib(const struct offer *offer)
{
    return offer->sharing == SHARING_TIME_SLICING && offer->replicas
               ? offer->memory_mib * offer->shares / offer->replicas
               : offer->memory_mib;
}

bool offer_is_whole_card(const struct offer *offer)
{
    return !offer->profile && offer->sharing == SHARING_NONE;
}

const char *offer_isolation(const struct offer *offer)
{
    if (offer->sharing != SHARING_NONE)
        return sharing_name(offer->sharing);
    return offer->profile ? "mig" : "card";
}
