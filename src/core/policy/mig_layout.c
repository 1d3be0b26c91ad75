#include "core/policy/mig_layout.h"

#include "core/card/geometry.h"

#include <ctype.h>

/* More than any card holds. */
#define MOST_SLICES 32

static void slice_count_clear(struct slice_count *slices)
{
    free(slices->profile);
}

void mig_wish_clear(struct mig_wish *wish)
{
    VEC_CLEAR(&wish->slices, slice_count_clear);
    free(TAKE(*wish).where);
}

struct mig_wish mig_wish_copy(const struct mig_wish *wish)
{
    struct mig_wish copy = {.kind = wish->kind, .where = xstrdup(wish->where)};

    VEC_FOREACH(slices, &wish->slices)
        VEC_PUSH(&copy.slices, {xstrdup(slices->profile), slices->count});
    return copy;
}

void mig_wishes_clear(mig_wishes *wishes)
{
    VEC_CLEAR(wishes, mig_wish_clear);
}

int mig_wish_read(const struct config *config, const struct yaml *map, struct mig_wish *out,
                  struct error *err)
{
    CLEANUP(mig_wish_clear)
    struct mig_wish wish = {.kind = MIG_WISH_FIXED, .where = config_where(config, map)};

    if (map->kind != YAML_MAP)
        return config_fail(config, map, err,
                           "\"%s\" must map profiles to counts\n  write \"%s: {1g.10gb: 7}\"", map->key,
                           map->key);
    VEC_FOREACH(entry, &map->children) {
        unsigned count;

        if (!isdigit((unsigned char)*entry->key))
            return config_fail(config, entry, err,
                               "\"%s\" is not a profile, such as 1g.10gb\n  if it is a key, put it beside "
                               "\"%s\", not under it",
                               entry->key, map->key);
        if (!config_parse_number(entry, &count) || count > MOST_SLICES)
            return config_fail(
                config, entry, err,
                "\"%s\" needs a count of slices up to %d, not \"%s\"\n  write it as in \"1g.10gb: 7\"",
                entry->key, MOST_SLICES, config_show(entry));
        if (count)
            VEC_PUSH(&wish.slices, {xstrdup(entry->key), count});
    }
    *out = TAKE(wish);
    return 0;
}

/* A search for placements. It is exhaustive, since a card holds a handful of slices. */
struct search {
    const struct card *card;
    struct geometry geometry;
    VEC(const struct profile *) wanted; /* one for each slice; equal ones are together */
    const struct placement *trial[MOST_SLICES], *best[MOST_SLICES];
    int best_kept; /* how many of `best` the card already has; below zero while there is none */
};

static void search_clear(struct search *search)
{
    geometry_clear(&search->geometry);
    VEC_FREE(&search->wanted);
}

static void place_from(struct search *search, size_t depth, const struct usage *held, int kept)
{
    if (depth == search->wanted.count) {
        if (kept > search->best_kept) {
            search->best_kept = kept;
            memcpy(search->best, search->trial, sizeof(search->best));
        }
        return;
    }

    const struct profile *profile = search->wanted.items[depth];
    const struct placement *twin =
        depth && search->trial[depth - 1]->profile == profile ? search->trial[depth - 1] : NULL;

    VEC_FOREACH(placement, &search->geometry.placements) {
        struct usage more = *held;

        if (placement->profile != profile || (twin && placement <= twin) ||
            !counters_allow(&search->geometry.counters, held, &placement->usage))
            continue;
        usage_add(&more, &placement->usage);
        search->trial[depth] = placement;
        place_from(search, depth + 1, &more,
                   kept + !!card_slice(search->card, profile->id, placement->start));
    }
}

static bool solve(struct search *search)
{
    search->best_kept = -1;
    if (search->wanted.count <= MOST_SLICES)
        place_from(search, 0, &(struct usage){0}, 0);
    return search->best_kept >= 0;
}

unsigned layout_most_of(const struct card *card, const struct profile *profile)
{
    CLEANUP(search_clear) struct search search = {.card = card, .geometry = geometry_of(card)};

    do
        VEC_PUSH(&search.wanted, profile);
    while (solve(&search));
    return (unsigned)search.wanted.count - 1;
}

/* Large ones first, so that the order in the file does not matter. */
static int compare_profiles(const void *left, const void *right)
{
    const struct profile *a = *(const struct profile *const *)left,
                         *b = *(const struct profile *const *)right;

    return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->id, b->id);
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct slice_plan *)a)->start, ((const struct slice_plan *)b)->start);
}

static void add_slice(struct plan *plan, const struct profile *profile, unsigned start)
{
    VEC_PUSH(
        &plan->slices,
        {.profile_id = profile->id, .start = start, .resource_name = profile_resource_name(profile->name)});
}

static int mend_with_profiles(const struct card *card, struct error *err)
{
    CLEANUP(text_clear) struct text list = {0};

    VEC_FOREACH(profile, &card->profiles)
        text_join(&list, ", ", "%s (%u)", profile->name, layout_most_of(card, profile));
    return error_mend(err, "its profiles, and how many of each fit alone, are %s", list.data);
}

static int fix_slices(const struct mig_wish *wish, const struct card *card, struct plan *plan,
                      struct error *err)
{
    CLEANUP(search_clear) struct search search = {.card = card, .geometry = geometry_of(card)};
    CLEANUP(text_clear) struct text asked = {0};

    VEC_FOREACH(slices, &wish->slices) {
        const struct profile *profile = card_profile_named(card, slices->profile);

        if (!profile) {
            (void)error_set(err, "%s: GPU %u (%s) has no profile \"%s\"", wish->where, card->index,
                            card->product, slices->profile);
            return mend_with_profiles(card, err);
        }
        for (unsigned i = 0; i < slices->count; i++)
            VEC_PUSH(&search.wanted, profile);
        text_join(&asked, " and ", "%u of %s", slices->count, profile->name);
    }
    VEC_SORT(&search.wanted, compare_profiles);
    if (!solve(&search)) {
        (void)error_set(err, "%s: %s do not fit on GPU %u (%s)", wish->where, asked.data, card->index,
                        card->product);
        return mend_with_profiles(card, err);
    }
    for (size_t i = 0; i < search.wanted.count; i++)
        add_slice(plan, search.best[i]->profile, search.best[i]->start);
    VEC_SORT(&plan->slices, compare_starts);
    return 0;
}

static void keep_slices(const struct mig_wish *wish, const struct card *card, struct plan *plan,
                        strings *warnings)
{
    VEC_FOREACH(slice, &card->slices) {
        if (slice_uuid(card, slice))
            add_slice(plan, card_profile(card, slice->profile_id), slice->start);
        else
            strings_add(warnings,
                        "%s: GPU instance %u of GPU %u is not offered, since it is not filled by one compute "
                        "instance",
                        wish->where, slice->id, card->index);
    }
    if (!card->slices.count)
        strings_add(warnings, "%s: GPU %u is in MIG mode with no slices to keep, so it offers nothing",
                    wish->where, card->index);
}

int layout_plan(const struct mig_wish *wish, const struct card *card, struct plan *plan, strings *warnings,
                struct error *err)
{
    plan->layout = LAYOUT_WHOLE;
    switch (wish->kind) {
    case MIG_WISH_NONE:
    case MIG_WISH_ON_DEMAND:
        if (card->mig != MIG_UNSUPPORTED)
            plan->layout = LAYOUT_ON_DEMAND;
        else if (wish->kind == MIG_WISH_ON_DEMAND)
            strings_add(warnings, "%s: GPU %u (%s) has no MIG, so it gives no slices", wish->where,
                        card->index, card->product);
        break;
    case MIG_WISH_KEEP:
        if (card->mig == MIG_ON) {
            plan->layout = LAYOUT_KEPT;
            keep_slices(wish, card, plan, warnings);
        }
        break;
    case MIG_WISH_OFF:
        break;
    case MIG_WISH_FIXED:
        if (card->mig == MIG_UNSUPPORTED)
            return error_set(err, "%s: GPU %u (%s) has no MIG\n  give this layout only to cards that have",
                             wish->where, card->index, card->product);
        plan->layout = LAYOUT_FIXED;
        if (card->profiles.count)
            return fix_slices(wish, card, plan, err);
    }
    return 0;
}
