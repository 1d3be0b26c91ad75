#include "core/offer/card_config.h"

#include <sys/param.h>

const char *const sharing_words[] = {"none", "mps", "time-slicing", NULL};
const char *const interval_words[] = {"default", "short", "medium", "long", NULL};
static const char *const layout_words[] = {"whole", "on-demand", "fixed", "kept", NULL};

static const struct field size_fields[] = {{.key = "", .type = FIELD_TYPE_UINT64}, {0}};

static const struct field share_fields[] = {
    FIELD_ENUM(struct share_plan, sharing, "sharing", sharing_words),
    FIELD(struct share_plan, replicas, "replicas"),
    FIELD(struct share_plan, resource_name, "resourceName"),
    FIELD(struct share_plan, one_at_a_time, "oneAtATime"),
    FIELD_LIST(struct share_plan, sizes_mib, "sizesMiB", size_fields),
    FIELD(struct share_plan, sizes_fixed, "sizesFixed"),
    FIELD_ENUM(struct share_plan, interval, "interval", interval_words),
    {0},
};

static const struct field slice_fields[] = {
    FIELD(struct slice_plan, profile_id, "profileId"),
    FIELD(struct slice_plan, start, "start"),
    FIELD(struct slice_plan, resource_name, "resourceName"),
    FIELD_STRUCT(struct slice_plan, shares, "shares", share_fields),
    {0},
};

const struct field plan_fields[] = {
    FIELD(struct plan, excluded, "excluded"),
    FIELD_ENUM(struct plan, layout, "layout", layout_words),
    FIELD_LIST(struct plan, slices, "slices", slice_fields),
    FIELD_STRUCT(struct plan, shares, "shares", share_fields),
    FIELD(struct plan, shares_unless_sliced, "sharesUnlessSliced"),
    FIELD(struct plan, resource_name, "resourceName"),
    FIELD(struct plan, allow_reset, "allowReset"),
    FIELD(struct plan, clear_slices, "clearSlices"),
    FIELD(struct plan, through_slice, "throughSlice"),
    FIELD(struct plan, memory_mib, "memoryMiB"),
    {0},
};

unsigned mps_client_limit(const struct card *card, const struct profile *profile)
{
    if (!profile)
        return MPS_MOST_CLIENTS;
    return MAX(1,
               MPS_MOST_CLIENTS * profile->compute_slices / MAX(card_full_profile(card)->compute_slices, 1));
}

void plan_clear(struct plan *plan)
{
    fields_clear(plan_fields, plan);
}

struct plan plan_copy(const struct plan *plan)
{
    json_auto_t *json = plan_to_json(plan);

    return plan_from_json(json);
}

static bool equal_by(const struct field *fields, const void *a, const void *b)
{
    json_auto_t *left = fields_to_json(fields, a);
    json_auto_t *right = fields_to_json(fields, b);

    return json_equal(left, right);
}

bool plan_equal(const struct plan *a, const struct plan *b)
{
    return equal_by(plan_fields, a, b);
}

json_t *plan_to_json(const struct plan *plan)
{
    return fields_to_json(plan_fields, plan);
}

struct plan plan_from_json(const json_t *json)
{
    struct plan plan = {0};

    fields_from_json(plan_fields, json, &plan);
    return plan;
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

const struct slice_plan *plan_slice(const struct plan *plan, unsigned profile_id, unsigned start)
{
    VEC_FOREACH(slice, &plan->slices)
        if (slice->profile_id == profile_id && slice->start == start)
            return slice;
    return NULL;
}

bool plans_agree_on_slice(const struct plan *a, const struct plan *b, unsigned profile_id, unsigned start)
{
    const struct slice_plan *in_a = plan_slice(a, profile_id, start),
                            *in_b = plan_slice(b, profile_id, start);

    return !a->excluded && !b->excluded && in_a && in_b && equal_by(slice_fields, in_a, in_b);
}

bool plan_may_switch_mig(const struct plan *plan, const struct card *card, bool reset_refused)
{
    if (plan->excluded || card->mig == MIG_UNSUPPORTED || card->virtualization == VIRTUALIZATION_VGPU)
        return false;
    return !reset_refused && (!card_needs_reset_for_mig(card) || plan->allow_reset);
}

#define NOTE(notes, ...) ((notes) ? strings_add((notes), __VA_ARGS__) : (void)0)

static void drop_slices(struct plan *plan)
{
    VEC_FOREACH(slice, &plan->slices)
        fields_clear(slice_fields, slice);
    VEC_FREE(&plan->slices);
}

static void drop_shares(struct share_plan *shares)
{
    fields_clear(share_fields, shares);
    *shares = (struct share_plan){0};
}

static void keep_slices(struct plan *plan, const struct card *card)
{
    drop_slices(plan);
    drop_shares(&plan->shares);
    plan->layout = LAYOUT_KEPT;
    VEC_FOREACH(slice, &card->slices)
        if (slice_uuid(card, slice))
            VEC_PUSH(&plan->slices,
                     {.profile_id = slice->profile_id,
                      .start = slice->start,
                      .resource_name = profile_resource_name(card_profile(card, slice->profile_id)->name)});
}

static const char *why_mode_stays(const struct card *card, const struct circumstances *circumstances)
{
    if (card->virtualization == VIRTUALIZATION_VGPU)
        return "a vGPU guest cannot change MIG";
    if (!card_needs_reset_for_mig(card))
        return "its MIG mode would not change; stop whatever holds the card, such as a monitor";
    if (circumstances->reset_refused)
        return "the reset that changes its MIG mode was refused; change the mode with nvidia-smi and reboot";
    return "changing its MIG mode takes a reset; write \"allowReset: true\" in its rule to let gpucarve try";
}

/* Above this many equal shares, they and a card's slices do not fit one ResourceSlice. */
#define REPLICAS_MOST_BESIDE_SLICES 64

static void adapt_layout(struct plan *plan, const struct card *card,
                         const struct circumstances *circumstances, strings *notes)
{
    bool may_switch = plan_may_switch_mig(plan, card, circumstances->reset_refused);
    bool may_cut = card->virtualization != VIRTUALIZATION_VGPU && (may_switch || card->mig == MIG_ON);

    if ((plan->layout == LAYOUT_ON_DEMAND || plan->layout == LAYOUT_FIXED) && !may_cut) {
        if (card->mig != MIG_UNSUPPORTED)
            NOTE(notes, "no slices are cut: %s", why_mode_stays(card, circumstances));
        drop_slices(plan);
        plan->layout = LAYOUT_WHOLE;
    }
    if (plan->layout == LAYOUT_ON_DEMAND && !circumstances->overlap) {
        NOTE(notes, "no slices are cut on demand, as offers may not overlap here; a fixed layout would work");
        plan->layout = LAYOUT_WHOLE;
    }
    if (plan->layout == LAYOUT_ON_DEMAND && plan->shares.replicas > REPLICAS_MOST_BESIDE_SLICES) {
        NOTE(notes, "no slices are cut on demand beside more than %d shares", REPLICAS_MOST_BESIDE_SLICES);
        plan->layout = LAYOUT_WHOLE;
    }
    if (plan->layout == LAYOUT_WHOLE && card->slices.count && !(plan->clear_slices && may_cut)) {
        NOTE(notes, "it has slices that others made, which are offered as they are in place of the card");
        keep_slices(plan, card);
    }
    if (plan->layout == LAYOUT_WHOLE && card->mig == MIG_ON && !may_switch)
        NOTE(notes, "a full-card slice stands in for the card: %s", why_mode_stays(card, circumstances));
    plan->through_slice = (plan->layout == LAYOUT_WHOLE || plan->layout == LAYOUT_ON_DEMAND) &&
                          card->mig == MIG_ON && !may_switch;
}

static void forbid_overlap(struct share_plan *shares, strings *notes)
{
    if (shares->replicas || shares->sizes_mib.count) {
        shares->sizes_fixed = true;
    } else if (shares->sharing == SHARING_MPS) {
        NOTE(notes, "no MPS shares in eighths, as offers may not overlap here; replicas or sizes would work");
        drop_shares(shares);
    }
}

/* Why the card can have no MPS shares, or NULL. */
static const char *why_no_mps(const struct plan *plan, const struct card *card,
                              const struct circumstances *circumstances)
{
    if (circumstances->lacks_mps)
        return "the driver is installed without nvidia-cuda-mps-control and nvidia-cuda-mps-server";
    if (card->compute_major < 7)
        return "MPS cannot limit memory before Volta";
    if (!card->memory_mib && !plan->memory_mib)
        return "it cannot report its memory; write \"memory:\" in its rule";
    return NULL;
}

static void adapt_mps(struct plan *plan, const struct card *card, const struct circumstances *circumstances,
                      strings *notes)
{
    const char *obstacle = why_no_mps(plan, card, circumstances);
    bool dropped = false;

    if (TAKE(plan->shares_unless_sliced) && plan->layout == LAYOUT_WHOLE && !obstacle &&
        circumstances->overlap)
        plan->shares.sharing = SHARING_MPS;
    if (plan->shares.sharing == SHARING_MPS && obstacle) {
        drop_shares(&plan->shares);
        dropped = true;
    }
    VEC_FOREACH(slice, &plan->slices) {
        if (slice->shares.sharing != SHARING_MPS)
            continue;
        slice->shares.replicas =
            MIN(slice->shares.replicas, mps_client_limit(card, card_profile(card, slice->profile_id)));
        if (circumstances->lacks_mps) {
            drop_shares(&slice->shares);
            dropped = true;
        }
    }
    if (dropped)
        NOTE(notes, "no MPS shares: %s", obstacle);
}

void plan_adapt(struct plan *plan, const struct card *card, const struct circumstances *circumstances,
                strings *notes)
{
    if (plan->excluded)
        return;
    if (card->mig_pending != card->mig)
        NOTE(notes, "a change of its MIG mode is pending until a reset; it is offered as it is now");
    adapt_layout(plan, card, circumstances, notes);
    adapt_mps(plan, card, circumstances, notes);
    if (circumstances->overlap)
        return;
    forbid_overlap(&plan->shares, notes);
    VEC_FOREACH(slice, &plan->slices)
        forbid_overlap(&slice->shares, NULL);
}
