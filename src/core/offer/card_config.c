#include "core/offer/card_config.h"

#include <sys/param.h>

const char *const sharing_words[] = {"none", "mps", "time-slicing", NULL};
const char *const interval_words[] = {"default", "short", "medium", "long", NULL};
static const char *const layout_words[] = {"whole", "on-demand", "fixed", "kept", NULL};

static const struct field size_fields[] = {{.key = "", .type = FIELD_TYPE_UINT64}, {0}};

static const struct field share_fields[] = {
    FIELD_ENUM(struct share_config, sharing, "sharing", sharing_words),
    FIELD(struct share_config, replicas, "replicas"),
    FIELD(struct share_config, resource_name, "resourceName"),
    FIELD(struct share_config, one_at_a_time, "oneAtATime"),
    FIELD_LIST(struct share_config, sizes_mib, "sizesMiB", size_fields),
    FIELD(struct share_config, sizes_fixed, "sizesFixed"),
    FIELD_ENUM(struct share_config, interval, "interval", interval_words),
    {0},
};

static const struct field slice_fields[] = {
    FIELD(struct slice_config, profile_id, "profileId"),
    FIELD(struct slice_config, start, "start"),
    FIELD(struct slice_config, resource_name, "resourceName"),
    FIELD_STRUCT(struct slice_config, shares, "shares", share_fields),
    {0},
};

const struct field card_config_fields[] = {
    FIELD(struct card_config, excluded, "excluded"),
    FIELD_ENUM(struct card_config, layout, "layout", layout_words),
    FIELD_LIST(struct card_config, slices, "slices", slice_fields),
    FIELD_STRUCT(struct card_config, shares, "shares", share_fields),
    FIELD(struct card_config, shares_unless_sliced, "sharesUnlessSliced"),
    FIELD(struct card_config, resource_name, "resourceName"),
    FIELD(struct card_config, allow_reset, "allowReset"),
    FIELD(struct card_config, clear_slices, "clearSlices"),
    FIELD(struct card_config, through_slice, "throughSlice"),
    FIELD(struct card_config, memory_mib, "memoryMiB"),
    {0},
};

unsigned mps_client_limit(const struct card *card, const struct profile *profile)
{
    if (!profile)
        return MPS_CLIENTS_MAX;
    return MAX(1,
               MPS_CLIENTS_MAX * profile->compute_slices / MAX(card_full_profile(card)->compute_slices, 1));
}

void card_config_clear(struct card_config *config)
{
    fields_clear(card_config_fields, config);
}

struct card_config card_config_copy(const struct card_config *config)
{
    json_auto_t *json = card_config_to_json(config);

    return card_config_from_json(json);
}

static bool equal_by(const struct field *fields, const void *a, const void *b)
{
    json_auto_t *left = fields_to_json(fields, a);
    json_auto_t *right = fields_to_json(fields, b);

    return json_equal(left, right);
}

bool card_config_equal(const struct card_config *a, const struct card_config *b)
{
    return equal_by(card_config_fields, a, b);
}

json_t *card_config_to_json(const struct card_config *config)
{
    return fields_to_json(card_config_fields, config);
}

struct card_config card_config_from_json(const json_t *json)
{
    struct card_config config = {0};

    fields_from_json(card_config_fields, json, &config);
    return config;
}

const char *sharing_name(enum sharing sharing)
{
    return sharing_words[sharing];
}

char *profile_resource_name(const char *profile)
{
    char *name = xasprintf("nvidia.com/mig-%s", profile);

    for (char *plus = name; (plus = strchr(plus, '+'));)
        *plus = '.';
    return name;
}

const struct slice_config *card_config_slice(const struct card_config *config, unsigned profile_id,
                                             unsigned start)
{
    VEC_FOREACH(slice, &config->slices)
        if (slice->profile_id == profile_id && slice->start == start)
            return slice;
    return NULL;
}

bool card_configs_agree_on_slice(const struct card_config *a, const struct card_config *b,
                                 unsigned profile_id, unsigned start)
{
    const struct slice_config *in_a = card_config_slice(a, profile_id, start),
                              *in_b = card_config_slice(b, profile_id, start);

    return !a->excluded && !b->excluded && in_a && in_b && equal_by(slice_fields, in_a, in_b);
}

bool card_config_may_switch_mig(const struct card_config *config, const struct card *card, bool reset_refused)
{
    if (config->excluded || card->mig == MIG_UNSUPPORTED || card->virtualization == VIRTUALIZATION_VGPU)
        return false;
    return !reset_refused && (!card_needs_reset_for_mig(card) || config->allow_reset);
}

#define NOTE(notes, ...) ((notes) ? strings_add((notes), __VA_ARGS__) : (void)0)

static void drop_slices(struct card_config *config)
{
    VEC_FOREACH(slice, &config->slices)
        fields_clear(slice_fields, slice);
    VEC_FREE(&config->slices);
}

static void drop_shares(struct share_config *shares)
{
    fields_clear(share_fields, shares);
    *shares = (struct share_config){0};
}

static void keep_slices(struct card_config *config, const struct card *card)
{
    drop_slices(config);
    drop_shares(&config->shares);
    config->layout = LAYOUT_KEPT;
    VEC_FOREACH(slice, &card->slices)
        if (slice_uuid(card, slice))
            VEC_PUSH(&config->slices,
                     {.profile_id = slice->profile_id,
                      .start = slice->start,
                      .resource_name = profile_resource_name(card_profile(card, slice->profile_id)->name)});
}

static const char *why_mode_stays(const struct card *card, const struct card_constraints *constraints)
{
    if (card->virtualization == VIRTUALIZATION_VGPU)
        return "a vGPU guest cannot change MIG";
    if (!card_needs_reset_for_mig(card))
        return "its MIG mode would not change; stop whatever holds the card, such as a monitor";
    if (constraints->reset_refused)
        return "the reset that changes its MIG mode was refused; change the mode with nvidia-smi and reboot";
    return "changing its MIG mode takes a reset; write \"allowReset: true\" in its rule to let gpucarve try";
}

/* Above this many equal shares, they and a card's slices do not fit one ResourceSlice. */
#define REPLICAS_BESIDE_SLICES_MAX 64

static void adapt_layout(struct card_config *config, const struct card *card,
                         const struct card_constraints *constraints, strings *notes)
{
    bool may_switch = card_config_may_switch_mig(config, card, constraints->reset_refused);
    bool may_cut = card->virtualization != VIRTUALIZATION_VGPU && (may_switch || card->mig == MIG_ON);

    if ((config->layout == LAYOUT_ON_DEMAND || config->layout == LAYOUT_FIXED) && !may_cut) {
        if (card->mig != MIG_UNSUPPORTED)
            NOTE(notes, "no slices are cut: %s", why_mode_stays(card, constraints));
        drop_slices(config);
        config->layout = LAYOUT_WHOLE;
    }
    if (config->layout == LAYOUT_ON_DEMAND && !constraints->overlap) {
        NOTE(notes, "no slices are cut on demand, as offers may not overlap here; a fixed layout would work");
        config->layout = LAYOUT_WHOLE;
    }
    if (config->layout == LAYOUT_ON_DEMAND && config->shares.replicas > REPLICAS_BESIDE_SLICES_MAX) {
        NOTE(notes, "no slices are cut on demand beside more than %d shares", REPLICAS_BESIDE_SLICES_MAX);
        config->layout = LAYOUT_WHOLE;
    }
    if (config->layout == LAYOUT_WHOLE && card->slices.count && !(config->clear_slices && may_cut)) {
        NOTE(notes, "it has slices that others made, which are offered as they are in place of the card");
        keep_slices(config, card);
    }
    if (config->layout == LAYOUT_WHOLE && card->mig == MIG_ON && !may_switch)
        NOTE(notes, "a full-card slice stands in for the card: %s", why_mode_stays(card, constraints));
    config->through_slice = (config->layout == LAYOUT_WHOLE || config->layout == LAYOUT_ON_DEMAND) &&
                            card->mig == MIG_ON && !may_switch;
}

static void forbid_overlap(struct share_config *shares, strings *notes)
{
    if (shares->replicas || shares->sizes_mib.count) {
        shares->sizes_fixed = true;
    } else if (shares->sharing == SHARING_MPS) {
        NOTE(notes, "no MPS shares in eighths, as offers may not overlap here; replicas or sizes would work");
        drop_shares(shares);
    }
}

/* Why the card can have no MPS shares, or NULL. */
static const char *why_no_mps(const struct card_config *config, const struct card *card,
                              const struct card_constraints *constraints)
{
    if (constraints->lacks_mps)
        return "the driver is installed without nvidia-cuda-mps-control and nvidia-cuda-mps-server";
    if (card->compute_major < 7)
        return "MPS cannot limit memory before Volta";
    if (!card->memory_mib && !config->memory_mib)
        return "it cannot report its memory; write \"memory:\" in its rule";
    return NULL;
}

static void adapt_mps(struct card_config *config, const struct card *card,
                      const struct card_constraints *constraints, strings *notes)
{
    const char *obstacle = why_no_mps(config, card, constraints);
    bool dropped = false;

    if (TAKE(config->shares_unless_sliced) && config->layout == LAYOUT_WHOLE && !obstacle &&
        constraints->overlap)
        config->shares.sharing = SHARING_MPS;
    if (config->shares.sharing == SHARING_MPS && obstacle) {
        drop_shares(&config->shares);
        dropped = true;
    }
    VEC_FOREACH(slice, &config->slices) {
        if (slice->shares.sharing != SHARING_MPS)
            continue;
        slice->shares.replicas =
            MIN(slice->shares.replicas, mps_client_limit(card, card_profile(card, slice->profile_id)));
        if (constraints->lacks_mps) {
            drop_shares(&slice->shares);
            dropped = true;
        }
    }
    if (dropped)
        NOTE(notes, "no MPS shares: %s", obstacle);
}

void card_config_adapt(struct card_config *config, const struct card *card,
                       const struct card_constraints *constraints, strings *notes)
{
    if (config->excluded)
        return;
    if (card->mig_pending != card->mig)
        NOTE(notes, "a change of its MIG mode is pending until a reset; it is offered as it is now");
    adapt_layout(config, card, constraints, notes);
    adapt_mps(config, card, constraints, notes);
    if (constraints->overlap)
        return;
    forbid_overlap(&config->shares, notes);
    VEC_FOREACH(slice, &config->slices)
        forbid_overlap(&slice->shares, NULL);
}
