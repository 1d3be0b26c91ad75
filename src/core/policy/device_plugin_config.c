/* What a file of NVIDIA's device plugin means: the node's cards and slices are named, and then shared by
 * name. */
#include "core/policy/device_plugin_config.h"

#include <strings.h>

/* A whole card or a slice, with pointers to the members of its card_config that are decided here. */
struct unit {
    const struct card *card;
    const struct slice_config *slice; /* NULL for the card */
    unsigned position;                /* of the slice among those of its card */
    char **name;
    struct share_config *shares;
    char **reason;
    bool named;
    const struct replication *taken_by;
};

typedef VEC(struct unit) units;

static void units_clear(units *list)
{
    VEC_FREE(list);
}

static void add_reason(const struct unit *unit, const char *verb, const char *where)
{
    CLEANUP_FREE char *before = TAKE(*unit->reason), *part = xasprintf("; %s at %s", verb, where);

    *unit->reason = xasprintf("%s%s", before, has_suffix(before, part) ? "" : part);
}

static void add_units(const struct card *card, struct card_config *config, char **reason, units *out)
{
    if (config->layout == LAYOUT_WHOLE)
        VEC_PUSH(out,
                 {.card = card, .name = &config->resource_name, .shares = &config->shares, .reason = reason});
    VEC_FOREACH(slice, &config->slices)
        VEC_PUSH(out, {.card = card,
                       .slice = slice,
                       .position = (unsigned)(slice - config->slices.items),
                       .name = &slice->resource_name,
                       .shares = &slice->shares,
                       .reason = reason});
}

static int lay_out(const struct device_plugin_config *file, const struct mig_setting *override,
                   const struct card *card, struct card_config *config, strings *warnings, struct error *err)
{
    struct mig_setting own = {.kind = file->strategy == STRATEGY_NONE ? MIG_SETTING_OFF : MIG_SETTING_KEEP,
                              .where = file->where};
    bool overridden = override->kind != MIG_SETTING_NONE;

    if (!overridden && own.kind == MIG_SETTING_OFF && card->slices.count)
        strings_add(warnings, "%s: GPU %u has slices, but flags.migStrategy is not single or mixed",
                    file->where, card->index);
    if (mig_layout_apply(overridden ? override : &own, card, config, warnings, err) < 0)
        return -1;
    config->allow_reset = overridden;
    config->clear_slices = override->kind == MIG_SETTING_OFF;
    if (file->strategy == STRATEGY_SINGLE)
        VEC_FOREACH(slice, &config->slices)
            replace_string(&slice->resource_name, RESOURCE_GPU);
    return 0;
}

/* The product of a card, or the profile of a slice. */
static const char *unit_kind(const struct unit *unit)
{
    return unit->slice ? card_profile(unit->card, unit->slice->profile_id)->name : unit->card->product;
}

/* All of `text`, in this letter case, with "*" as the only wildcard. */
static bool pattern_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *retry = NULL;

    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

static void apply_naming(const struct naming *naming, const units *all, strings *warnings)
{
    bool used = false;

    VEC_FOREACH(unit, all) {
        if (unit->named || naming->of_slices != !!unit->slice ||
            !pattern_matches(naming->pattern, unit_kind(unit)))
            continue;
        replace_string(unit->name, naming->name);
        add_reason(unit, "named", naming->where);
        used = unit->named = true;
    }
    if (!used)
        strings_add(warnings,
                    "%s: the pattern \"%s\" names no %s; it must match a whole %s, in its letter case, that "
                    "no earlier one does",
                    naming->where, naming->pattern, naming->of_slices ? "slice" : "card",
                    naming->of_slices ? "profile" : "product name");
}

/* Every spelling by which `devices` can choose a unit. Those of a card choose its slices too. */
static strings spellings_of(const struct unit *unit)
{
    const struct card *card = unit->card;
    const struct slice *made =
        unit->slice ? card_slice(card, unit->slice->profile_id, unit->slice->start) : NULL;
    strings spellings = {0};

    strings_add(&spellings, "%u", card->index);
    strings_add(&spellings, "%s", card->uuid);
    if (made && slice_uuid(card, made)) {
        const struct compute_instance *instance = made->instances.items;

        strings_add(&spellings, "%u:%u", card->index, instance->index);
        strings_add(&spellings, "%s", instance->uuid);
        strings_add(&spellings, "MIG-%s/%u/%u", card->uuid, made->id, instance->id);
    } else if (unit->slice) {
        strings_add(&spellings, "%u:%u", card->index, unit->position);
    }
    return spellings;
}

static bool unit_is(const struct unit *unit, const char *device)
{
    CLEANUP(strings_clear) strings spellings = spellings_of(unit);

    VEC_FOREACH(spelling, &spellings)
        if (strcasecmp(*spelling, device) == 0)
            return true;
    return false;
}

static int take_listed(const struct replication *replication, const char *device, const units *all,
                       strings *warnings, struct error *err)
{
    bool found = false;

    VEC_FOREACH(unit, all) {
        if (!streq(*unit->name, replication->name) || !unit_is(unit, device))
            continue;
        if (unit->taken_by && unit->taken_by != replication)
            return error_set(err,
                             "%s: device %s is already taken at %s\n  give each device to one item, and put "
                             "those with a list of devices first",
                             replication->where, device, unit->taken_by->where);
        unit->taken_by = replication;
        found = true;
    }
    if (!found)
        strings_add(warnings, "%s: no device %s answers to %s", replication->where, device,
                    replication->name);
    return 0;
}

static void take_free(const struct replication *replication, const units *all, strings *warnings)
{
    CLEANUP(strings_clear) strings names = {0};
    unsigned taken = 0;

    VEC_FOREACH(unit, all) {
        if (!strings_contain(&names, *unit->name))
            strings_add(&names, "%s", *unit->name);
        if (!unit->taken_by && streq(*unit->name, replication->name) &&
            (!replication->count || taken < replication->count)) {
            unit->taken_by = replication;
            taken++;
        }
    }

    CLEANUP_FREE char *list = strings_join(&names, ", ");
    if (!strings_contain(&names, replication->name))
        strings_add(warnings, "%s: nothing answers to %s; this node has %s", replication->where,
                    replication->name, *list ? list : "nothing");
    else if (!taken)
        strings_add(
            warnings,
            "%s: this item has no effect: each %s is taken by an earlier one, and those of MPS come first",
            replication->where, replication->name);
    else if (taken < replication->count)
        strings_add(warnings, "%s: \"devices: %u\" is a count, and there are only %u", replication->where,
                    replication->count, taken);
}

static int share(const struct unit *unit, struct error *err)
{
    const struct replication *replication = unit->taken_by;

    if (replication->shares.replicas == 1) {
        replace_string(unit->name, replication->shares.resource_name);
        add_reason(unit, "left unshared", replication->where);
        return 0;
    }
    *unit->shares = replication->shares;
    unit->shares->resource_name = xstrdup(replication->shares.resource_name);
    add_reason(unit, "shared", replication->where);
    return check_mps_clients(unit->shares, unit->card, replication->where, err);
}

static const char *offered_name(const struct unit *unit)
{
    return unit->shares->replicas ? unit->shares->resource_name : *unit->name;
}

/* Warns if one name stands both for shares and for what is not shared, or both for cards and for slices. */
static void warn_if_ambiguous(const struct device_plugin_config *file, const units *all, strings *warnings)
{
    VEC_FOREACH(a, all) {
        VEC_FOREACH(b, all) {
            if (!streq(offered_name(a), offered_name(b)))
                continue;
            if (a->shares->replicas && !b->shares->replicas) {
                strings_add(warnings,
                            "%s: %s means both a share of GPU %u and an unshared part of GPU %u; "
                            "\"renameByDefault: true\" tells them apart",
                            a->taken_by->where, offered_name(a), a->card->index, b->card->index);
                return;
            }
            if (a->slice && !streq(unit_kind(a), unit_kind(b))) {
                strings_add(warnings, "%s: %s means both %s and %s", file->where, offered_name(a),
                            unit_kind(a), unit_kind(b));
                return;
            }
        }
    }
}

int device_plugin_config_decide(const struct device_plugin_config *file, const struct inventory *inventory,
                                const mig_settings *overrides, struct decisions *out, struct error *err)
{
    CLEANUP(units_clear) units all = {0};

    for (size_t i = 0; i < inventory->cards.count; i++) {
        const struct card *card = &inventory->cards.items[i];
        struct card_config *config = &out->card_configs.items[i];

        if (config->excluded)
            continue;
        if (lay_out(file, &overrides->items[i], card, config, &out->warnings, err) < 0)
            return -1;
        out->reasons.items[i] = xasprintf("the device plugin config at %s", file->where);
        add_units(card, config, &out->reasons.items[i], &all);
    }

    VEC_FOREACH(naming, &file->namings)
        apply_naming(naming, &all, &out->warnings);
    VEC_FOREACH(replication, &file->replications) {
        if (!replication->devices.count)
            take_free(replication, &all, &out->warnings);
        VEC_FOREACH(device, &replication->devices)
            if (take_listed(replication, *device, &all, &out->warnings, err) < 0)
                return -1;
    }
    VEC_FOREACH(unit, &all) {
        if (!unit->taken_by)
            continue;
        if (share(unit, err) < 0)
            return -1;
        if (unit->shares->sharing == SHARING_MPS)
            replace_string(&out->share_sources.items[unit->card - inventory->cards.items],
                           unit->taken_by->where);
    }
    out->gpudirect = file->gpudirect;
    warn_if_ambiguous(file, &all, &out->warnings);
    return 0;
}
