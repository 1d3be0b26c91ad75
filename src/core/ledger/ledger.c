#include "core/ledger/ledger.h"

#include "base/quantity.h"

static const char *const role_words[] = {"work", "monitor", "management", NULL};
static const char *const reset_words[] = {"untried", "works", "refused", NULL};

static const struct field place_fields[] = {
    FIELD(struct place, sliced, "sliced"),
    FIELD(struct place, profile_id, "profileId"),
    FIELD(struct place, start, "start"),
    {0},
};

static const struct field cap_fields[] = {
    FIELD(struct cap, memory_mib, "memoryMiB"),
    FIELD(struct cap, compute_percent, "computePercent"),
    {0},
};

static const struct field piece_fields[] = {
    FIELD(struct piece, request, "request"),
    FIELD(struct piece, offer, "offer"),
    FIELD_ENUM(struct piece, role, "role", role_words),
    FIELD(struct piece, card, "card"),
    FIELD_STRUCT(struct piece, place, "place", place_fields),
    FIELD(struct piece, foreign, "foreign"),
    FIELD_ENUM(struct piece, sharing, "sharing", sharing_words),
    FIELD_STRUCT(struct piece, cap, "cap", cap_fields),
    FIELD_STRUCT(struct piece, daemon_cap, "daemonCap", cap_fields),
    FIELD_ENUM(struct piece, interval, "interval", interval_words),
    {0},
};

static const struct field pod_fields[] = {
    FIELD(struct pod_name, name, "name"),
    FIELD(struct pod_name, uid, "uid"),
    {0},
};

const struct field grant_fields[] = {
    FIELD(struct grant, uid, "uid"),
    FIELD(struct grant, namespace, "namespace"),
    FIELD(struct grant, name, "name"),
    FIELD(struct grant, group, "group"),
    FIELD_LIST(struct grant, pods, "pods", pod_fields),
    FIELD_LIST(struct grant, pieces, "pieces", piece_fields),
    {0},
};

const struct field card_record_fields[] = {
    FIELD_STRUCT(struct card_record, card, "card", card_fields),
    FIELD_STRUCT(struct card_record, config, "plan", card_config_fields),
    FIELD_LIST(struct card_record, cuts, "cuts", place_fields),
    FIELD_LIST(struct card_record, daemons, "daemons", string_fields),
    FIELD(struct card_record, made_mig, "madeMig"),
    FIELD(struct card_record, made_exclusive, "madeExclusive"),
    FIELD(struct card_record, interval_changed, "intervalChanged"),
    FIELD(struct card_record, found_mig, "foundMig"),
    FIELD(struct card_record, found_exclusive, "foundExclusive"),
    {0},
};

const struct field fault_fields[] = {
    FIELD(struct fault, xid, "xid"),
    FIELD_STRUCT(struct fault, place, "place", place_fields),
    FIELD(struct fault, since, "since"),
    FIELD(struct fault, boot_id, "bootId"),
    FIELD(struct fault, confirmed, "confirmed"),
    {0},
};

const struct field card_backup_fields[] = {
    FIELD(struct card_backup, boot_id, "bootId"),
    FIELD_LIST(struct card_backup, foreign, "foreign", place_fields),
    FIELD_LIST(struct card_backup, layout_cuts, "layoutCuts", place_fields),
    FIELD(struct card_backup, made_mig, "madeMig"),
    FIELD(struct card_backup, found_mig, "foundMig"),
    FIELD(struct card_backup, found_exclusive, "foundExclusive"),
    {0},
};

static const struct field card_history_fields[] = {
    FIELD(struct card_history, uuid, "uuid"),
    FIELD(struct card_history, number, "number"),
    FIELD_ENUM(struct card_history, reset, "reset", reset_words),
    FIELD_LIST(struct card_history, faults, "faults", fault_fields),
    FIELD_STRUCT(struct card_history, backup, "backup", card_backup_fields),
    FIELD_STRUCT(struct card_history, links, "links", card_links_fields),
    {0},
};

const struct field history_fields[] = {
    FIELD(struct history, driver_version, "driverVersion"),
    FIELD(struct history, cuda_version, "cudaVersion"),
    FIELD_LIST(struct history, cards, "cards", card_history_fields),
    {0},
};

struct place place_of_slice(const struct slice *slice)
{
    return (struct place){.sliced = true, .profile_id = slice->profile_id, .start = slice->start};
}

bool place_equal(const struct place *a, const struct place *b)
{
    return a->sliced == b->sliced && (!a->sliced || (a->profile_id == b->profile_id && a->start == b->start));
}

bool places_contain(const places *list, const struct place *place)
{
    VEC_FOREACH(each, list)
        if (place_equal(each, place))
            return true;
    return false;
}

static uint32_t place_units(const struct card *card, const struct place *place)
{
    const struct profile *profile = place->sliced ? card_profile(card, place->profile_id) : NULL;

    return profile ? placement_units(profile, place->start) : UINT32_MAX;
}

bool places_overlap(const struct card *card, const struct place *a, const struct place *b)
{
    return place_units(card, a) & place_units(card, b);
}

const char *place_uuid(const struct card *card, const struct place *place)
{
    if (!place->sliced)
        return card->mig == MIG_ON ? NULL : card->uuid;

    const struct slice *slice = card_slice(card, place->profile_id, place->start);

    return slice ? slice_uuid(card, slice) : NULL;
}

const char *piece_isolation(const struct piece *piece)
{
    if (piece->sharing != SHARING_NONE)
        return sharing_name(piece->sharing);
    return piece->place.sliced ? "mig" : "card";
}

bool piece_has_size(const struct grant *grant, const struct piece *piece)
{
    return piece->sharing == SHARING_MPS && piece->cap.memory_mib &&
           (grant->group || (piece->offer && strstr(piece->offer, "-mps-")));
}

void grant_clear(struct grant *grant)
{
    fields_clear(grant_fields, grant);
}

char *grant_describe(const struct grant *grant)
{
    struct text text = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        CLEANUP_FREE char *memory = quantity_from_mib(piece->cap.memory_mib);

        text_join(&text, ", ", "%s", piece->offer);
        if (piece->cap.memory_mib)
            text_add(&text, " (%s, %s usable)", piece_isolation(piece), memory);
    }
    return text_take(&text);
}

bool grant_uses_card(const struct grant *grant, const char *uuid)
{
    VEC_FOREACH(piece, &grant->pieces)
        if (piece->role == ROLE_WORK && streq(piece->card, uuid))
            return true;
    return false;
}

bool record_owns(const struct card_record *record, const struct place *place)
{
    return places_contain(&record->cuts, place);
}

struct card_backup card_backup_make(const struct card_record *record, const char *boot_id)
{
    struct card_backup backup = {.boot_id = xstrdup(boot_id),
                                 .made_mig = record->made_mig,
                                 .found_mig = record->found_mig,
                                 .found_exclusive = record->found_exclusive};

    VEC_FOREACH(slice, &record->card.slices) {
        struct place place = place_of_slice(slice);

        if (!record_owns(record, &place))
            VEC_PUSH(&backup.foreign, place);
        else if (card_config_slice(&record->config, place.profile_id, place.start))
            VEC_PUSH(&backup.layout_cuts, place);
    }
    return backup;
}

void card_backup_restore(const struct card_backup *backup, const char *boot_id, struct card_record *record)
{
    bool same_boot = backup->boot_id && streq(backup->boot_id, boot_id);

    if (same_boot || (backup->boot_id && card_needs_reset_for_mig(&record->card))) {
        record->made_mig = backup->made_mig && record->card.mig == MIG_ON;
        record->found_mig = backup->found_mig;
    }
    if (!same_boot)
        return;
    record->found_exclusive = backup->found_exclusive;
    VEC_FOREACH(cut, &backup->layout_cuts)
        if (card_slice(&record->card, cut->profile_id, cut->start))
            VEC_PUSH(&record->cuts, *cut);
}

struct card_history *history_of(struct history *history, const struct card *card)
{
    unsigned unused = 0;
    bool taken = false;

    VEC_FOREACH(known, &history->cards) {
        if (streq(known->uuid, card->uuid))
            return known;
        taken |= known->number == card->minor;
        if (known->number >= unused)
            unused = known->number + 1;
    }
    return VEC_PUSH(&history->cards, {.uuid = xstrdup(card->uuid), .number = taken ? unused : card->minor});
}
