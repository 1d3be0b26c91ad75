#include "core/policy/mig_layout.h"

#include "core/card/geometry.h"

#include <ctype.h>

/* More than any card holds. */
#define SLICES_MAX 32

static void slice_count_clear(struct slice_count *slices)
{
    free(slices->profile);
}

void mig_setting_clear(struct mig_setting *setting)
{
    VEC_CLEAR(&setting->slices, slice_count_clear);
    free(TAKE(*setting).where);
}

struct mig_setting mig_setting_copy(const struct mig_setting *setting)
{
    struct mig_setting copy = {.kind = setting->kind, .where = xstrdup(setting->where)};

    VEC_FOREACH(slices, &setting->slices)
        VEC_PUSH(&copy.slices, {xstrdup(slices->profile), slices->count});
    return copy;
}

void mig_settings_clear(mig_settings *settings)
{
    VEC_CLEAR(settings, mig_setting_clear);
}

int mig_setting_read(const struct config_file *file, const struct yaml *map, struct mig_setting *out,
                     struct error *err)
{
    CLEANUP(mig_setting_clear)
    struct mig_setting setting = {.kind = MIG_SETTING_FIXED, .where = config_where(file, map)};

    if (map->kind != YAML_MAP)
        return config_fail(file, map, err, "\"%s\" must map profiles to counts\n  write \"%s: {1g.10gb: 7}\"",
                           map->key, map->key);
    VEC_FOREACH(entry, &map->children) {
        unsigned count;

        if (!isdigit((unsigned char)*entry->key))
            return config_fail(file, entry, err,
                               "\"%s\" is not a profile, such as 1g.10gb\n  if it is a key, put it beside "
                               "\"%s\", not under it",
                               entry->key, map->key);
        if (!config_parse_number(entry, &count) || count > SLICES_MAX)
            return config_fail(
                file, entry, err,
                "\"%s\" needs a count of slices up to %d, not \"%s\"\n  write it as in \"1g.10gb: 7\"",
                entry->key, SLICES_MAX, config_show(entry));
        if (count)
            VEC_PUSH(&setting.slices, {xstrdup(entry->key), count});
    }
    *out = TAKE(setting);
    return 0;
}

/* A search for placements. It is exhaustive, since a card holds a handful of slices. */
struct search {
    const struct card *card;
    struct geometry geometry;
    VEC(const struct profile *) wanted; /* one for each slice; equal ones are together */
    const struct placement *trial[SLICES_MAX], *best[SLICES_MAX];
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
    if (search->wanted.count <= SLICES_MAX)
        place_from(search, 0, &(struct usage){0}, 0);
    return search->best_kept >= 0;
}

unsigned mig_layout_capacity(const struct card *card, const struct profile *profile)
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
    return COMPARE(((const struct slice_config *)a)->start, ((const struct slice_config *)b)->start);
}

static void add_slice(struct card_config *config, const struct profile *profile, unsigned start)
{
    VEC_PUSH(
        &config->slices,
        {.profile_id = profile->id, .start = start, .resource_name = profile_resource_name(profile->name)});
}

static int hint_with_profiles(const struct card *card, struct error *err)
{
    CLEANUP(text_clear) struct text list = {0};

    VEC_FOREACH(profile, &card->profiles)
        text_join(&list, ", ", "%s (%u)", profile->name, mig_layout_capacity(card, profile));
    return error_hint(err, "its profiles, and how many of each fit alone, are %s", list.data);
}

static int fix_slices(const struct mig_setting *setting, const struct card *card, struct card_config *config,
                      struct error *err)
{
    CLEANUP(search_clear) struct search search = {.card = card, .geometry = geometry_of(card)};
    CLEANUP(text_clear) struct text asked = {0};

    VEC_FOREACH(slices, &setting->slices) {
        const struct profile *profile = card_profile_named(card, slices->profile);

        if (!profile) {
            (void)error_set(err, "%s: GPU %u (%s) has no profile \"%s\"", setting->where, card->index,
                            card->product, slices->profile);
            return hint_with_profiles(card, err);
        }
        for (unsigned i = 0; i < slices->count; i++)
            VEC_PUSH(&search.wanted, profile);
        text_join(&asked, " and ", "%u of %s", slices->count, profile->name);
    }
    VEC_SORT(&search.wanted, compare_profiles);
    if (!solve(&search)) {
        (void)error_set(err, "%s: %s do not fit on GPU %u (%s)", setting->where, asked.data, card->index,
                        card->product);
        return hint_with_profiles(card, err);
    }
    for (size_t i = 0; i < search.wanted.count; i++)
        add_slice(config, search.best[i]->profile, search.best[i]->start);
    VEC_SORT(&config->slices, compare_starts);
    return 0;
}

static void keep_slices(const struct mig_setting *setting, const struct card *card,
                        struct card_config *config, strings *warnings)
{
    VEC_FOREACH(slice, &card->slices) {
        if (slice_uuid(card, slice))
            add_slice(config, card_profile(card, slice->profile_id), slice->start);
        else
            strings_add(warnings,
                        "%s: GPU instance %u of GPU %u is not offered, since it is not filled by one compute "
                        "instance",
                        setting->where, slice->id, card->index);
    }
    if (!card->slices.count)
        strings_add(warnings, "%s: GPU %u is in MIG mode with no slices to keep, so it offers nothing",
                    setting->where, card->index);
}

int mig_layout_apply(const struct mig_setting *setting, const struct card *card, struct card_config *config,
                     strings *warnings, struct error *err)
{
    config->layout = LAYOUT_WHOLE;
    switch (setting->kind) {
    case MIG_SETTING_NONE:
    case MIG_SETTING_ON_DEMAND:
        if (card->mig != MIG_UNSUPPORTED)
            config->layout = LAYOUT_ON_DEMAND;
        else if (setting->kind == MIG_SETTING_ON_DEMAND)
            strings_add(warnings, "%s: GPU %u (%s) has no MIG, so it gives no slices", setting->where,
                        card->index, card->product);
        break;
    case MIG_SETTING_KEEP:
        if (card->mig == MIG_ON) {
            config->layout = LAYOUT_KEPT;
            keep_slices(setting, card, config, warnings);
        }
        break;
    case MIG_SETTING_OFF:
        break;
    case MIG_SETTING_FIXED:
        if (card->mig == MIG_UNSUPPORTED)
            return error_set(err, "%s: GPU %u (%s) has no MIG\n  give this layout only to cards that have",
                             setting->where, card->index, card->product);
        config->layout = LAYOUT_FIXED;
        if (card->profiles.count)
            return fix_slices(setting, card, config, err);
    }
    return 0;
}
