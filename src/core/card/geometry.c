#include "core/card/geometry.h"

#include "core/card/product_glob.h"

#define UNITS_MAX 32

/* A resource of a card other than memory: its compute slices, or one kind of engine. */
struct limit {
    const struct profile *profile; /* instances of this; or, if NULL, */
    enum engine engine;            /* engines of this kind; or, if ENGINE_COUNT, compute slices */
    unsigned total;
    unsigned peak; /* the most that any set of slices takes, as far as the counters allow */
};

typedef VEC(struct limit) limits;

static const char *const limit_names[] = {
    [ENGINE_MULTIPROCESSOR] = "multiprocessors",
    [ENGINE_COPY] = "copy-engines",
    [ENGINE_DECODER] = "decoders",
    [ENGINE_ENCODER] = "encoders",
    [ENGINE_JPEG] = "jpeg-engines",
    [ENGINE_OFA] = "ofa-engines",
    [ENGINE_COUNT] = "compute-slices",
};

static uint32_t units_of(const struct placement *placement)
{
    return placement_units(placement->profile, placement->start);
}

/* How many placements a slice here would rule out, and how many units it would put out of all reach: a 1g at
 * 6 does that to unit 7. */
static unsigned fragmentation_cost(const struct card *card, const struct placement *placement)
{
    uint32_t all = 0, reached = units_of(placement);
    unsigned count = 0;

    VEC_FOREACH(profile, &card->profiles)
        for (unsigned start = 0; start < UNITS_MAX; start++) {
            uint32_t units = profile->starts >> start & 1 ? placement_units(profile, start) : 0;

            all |= units;
            if (units & units_of(placement))
                count++;
            else
                reached |= units;
        }
    return count + (unsigned)__builtin_popcount(all & ~reached);
}

static int compare_placements(const void *left, const void *right, void *card)
{
    const struct placement *a = left, *b = right;

    if (a->profile->size != b->profile->size)
        return COMPARE(a->profile->size, b->profile->size);
    /* A card has one such engine, so a slice that takes it comes after those that do not. */
    if (a->profile->engines[ENGINE_OFA] != b->profile->engines[ENGINE_OFA])
        return COMPARE(a->profile->engines[ENGINE_OFA], b->profile->engines[ENGINE_OFA]);
    if (a->start == b->start)
        return COMPARE(a->profile, b->profile);

    int by_damage = COMPARE(fragmentation_cost(card, a), fragmentation_cost(card, b));

    return by_damage ? by_damage : COMPARE(a->start, b->start);
}

/* Whether every placement that covers `unit` covers `other` too, so that counting `other` is enough. */
static bool unit_implies(const struct geometry *geometry, unsigned unit, unsigned other)
{
    VEC_FOREACH(placement, &geometry->placements)
        if ((units_of(placement) >> unit & 1) && !(units_of(placement) >> other & 1))
            return false;
    return true;
}

static bool unit_needs_counter(const struct geometry *geometry, unsigned unit)
{
    for (unsigned other = 0; other < UNITS_MAX; other++)
        if (other != unit && unit_implies(geometry, unit, other) &&
            (other < unit || !unit_implies(geometry, other, unit)))
            return false;
    return true;
}

static void count_units(struct geometry *geometry)
{
    for (unsigned unit = 0; unit < UNITS_MAX; unit++) {
        if (!unit_needs_counter(geometry, unit))
            continue;

        unsigned counter = counters_add(&geometry->counters, 1, "memory-slice-%u", unit);

        VEC_FOREACH(placement, &geometry->placements)
            placement->usage.of[counter] = units_of(placement) >> unit & 1;
    }
    geometry->unit_counters = geometry->counters.count;
}

static unsigned limit_use(const struct limit *limit, const struct profile *profile)
{
    if (limit->profile)
        return limit->profile == profile;
    return limit->engine == ENGINE_COUNT ? profile->compute_slices : profile->engines[limit->engine];
}

/* The scarcest resources come first, since a counter for one often makes the others' counters needless. */
static limits limits_of(const struct card *card)
{
    static const enum engine order[] = {ENGINE_OFA,  ENGINE_DECODER, ENGINE_ENCODER,       ENGINE_JPEG,
                                        ENGINE_COPY, ENGINE_COUNT,   ENGINE_MULTIPROCESSOR};
    limits all = {0};

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct limit *limit = VEC_PUSH(&all, {.engine = order[i]});

        VEC_FOREACH(profile, &card->profiles)
            if (limit_use(limit, profile) > limit->total)
                limit->total = limit_use(limit, profile);
    }
    /* An A30 reports wrong instance counts. Its engine counts give the same limits, so we use only those. */
    if (!product_matches("A30", card->product))
        VEC_FOREACH(profile, &card->profiles)
            if (profile->max_instances)
                VEC_PUSH(&all, {.profile = profile, .total = profile->max_instances});
    return all;
}

struct search {
    const struct geometry *geometry;
    limits *limits;
    const struct profile *chosen[UNITS_MAX];
};

/* Visits every set of slices that the counters allow, a few thousand on today's cards. */
static void find_peaks(struct search *search, size_t from, unsigned depth, const struct usage *held)
{
    const struct geometry *geometry = search->geometry;
    bool full = true;

    for (size_t i = from; i < geometry->placements.count; i++) {
        const struct placement *placement = &geometry->placements.items[i];

        if (!counters_allow(&geometry->counters, held, &placement->usage))
            continue;

        struct usage more = *held;

        usage_add(&more, &placement->usage);
        search->chosen[depth] = placement->profile;
        find_peaks(search, i + 1, depth + 1, &more);
        full = false;
    }
    if (!full)
        return;
    VEC_FOREACH(limit, search->limits) {
        unsigned sum = 0;

        for (unsigned i = 0; i < depth; i++)
            sum += limit_use(limit, search->chosen[i]);
        if (sum > limit->peak)
            limit->peak = sum;
    }
}

static const struct limit *first_broken_limit(const struct geometry *geometry, limits *all)
{
    VEC_FOREACH(limit, all)
        limit->peak = 0;
    find_peaks(&(struct search){.geometry = geometry, .limits = all}, 0, 0, &(struct usage){0});
    VEC_FOREACH(limit, all)
        if (limit->peak > limit->total)
            return limit;
    return NULL;
}

static void count_limits(struct geometry *geometry, const struct card *card)
{
    limits all = limits_of(card);
    const struct limit *limit;

    while ((limit = first_broken_limit(geometry, &all))) {
        unsigned counter =
            limit->profile
                ? counters_add(&geometry->counters, limit->total, "profile-%u", limit->profile->id)
                : counters_add(&geometry->counters, limit->total, "%s", limit_names[limit->engine]);

        VEC_FOREACH(placement, &geometry->placements)
            placement->usage.of[counter] = limit_use(limit, placement->profile);
    }
    VEC_FREE(&all);
}

struct geometry geometry_of(const struct card *card)
{
    struct geometry geometry = {0};

    VEC_FOREACH(profile, &card->profiles)
        for (unsigned start = 0; start < UNITS_MAX; start++)
            if (profile->size && (profile->starts >> start & 1))
                VEC_PUSH(&geometry.placements, {.profile = profile, .start = start});
    if (!geometry.placements.count)
        return geometry;

    qsort_r(geometry.placements.items, geometry.placements.count, sizeof(struct placement),
            compare_placements, (void *)card);
    count_units(&geometry);
    count_limits(&geometry, card);
    return geometry;
}

void geometry_clear(struct geometry *geometry)
{
    VEC_FREE(&geometry->placements);
    counters_clear(&geometry->counters);
}
