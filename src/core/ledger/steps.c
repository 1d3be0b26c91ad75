#include "core/ledger/steps.h"

#include "base/format.h"

static void add_action(steps *list, enum action_kind kind, const char *text)
{
    VEC_PUSH(list, {.action.kind = kind, .text = xstrdup(text)});
}

static void add_slice_action(steps *list, enum action_kind kind, const struct card *card,
                             const struct place *place)
{
    const struct profile *profile = card_profile(card, place->profile_id);

    VEC_PUSH(list, {.action = {.kind = kind, .profile_id = place->profile_id, .start = place->start},
                    .text = xasprintf("%s %s at %u", kind == ACTION_CREATE_SLICE ? "create" : "destroy",
                                      profile ? profile->name : "the slice", place->start)});
}

static bool is_granted(const struct step_inputs *inputs, const struct place *place)
{
    VEC_FOREACH(piece, &inputs->pieces)
        if (place_equal(&(*piece)->place, place))
            return true;
    return false;
}

static const struct piece *mps_client(const struct step_inputs *inputs, const char *device)
{
    VEC_FOREACH(piece, &inputs->pieces)
        if ((*piece)->sharing == SHARING_MPS &&
            streq(place_uuid(&inputs->record->card, &(*piece)->place), device))
            return *piece;
    return NULL;
}

static bool has_daemon(const struct card_record *record, const struct place *place)
{
    const char *device = place_uuid(&record->card, place);

    return device && strings_contain(&record->daemons, device);
}

static enum interval wanted_interval(const struct step_inputs *inputs)
{
    VEC_FOREACH(piece, &inputs->pieces)
        if ((*piece)->interval != INTERVAL_DEFAULT)
            return (*piece)->interval;
    return INTERVAL_DEFAULT;
}

static void add_interval(steps *list, enum interval interval)
{
    VEC_PUSH(list, {.action = {.kind = ACTION_SET_INTERVAL, .interval = interval},
                    .text = xasprintf("set the time-slice interval to %s", interval_words[interval])});
}

static bool must_destroy(const struct step_inputs *inputs, const struct slice *slice)
{
    const struct card_record *record = inputs->record;
    const struct card_config *config = &record->config;
    struct place place = place_of_slice(slice);
    bool set_by_policy = !config->excluded && (config->layout == LAYOUT_FIXED || config->clear_slices);
    /* A slice that is divided into several compute instances cannot be used, and has to be recreated. */
    bool usable = !slice->instances.count || slice_uuid(&record->card, slice);

    if (usable && (is_granted(inputs, &place) || card_config_slice(config, place.profile_id, place.start)))
        return false;
    return set_by_policy || record_owns(record, &place);
}

static void undo(steps *list, const struct step_inputs *inputs)
{
    const struct card_record *record = inputs->record;
    const struct card *card = &record->card;

    VEC_FOREACH(device, &record->daemons)
        if (!mps_client(inputs, *device))
            VEC_PUSH(list, {.kind = STEP_STOP_MPS,
                            .device = xstrdup(*device),
                            .text = xasprintf("stop the MPS daemon of %s", *device)});
    if (record->made_exclusive && !mps_client(inputs, card->uuid) &&
        !strings_contain(&record->daemons, card->uuid))
        add_action(list, ACTION_COMPUTE_DEFAULT, "restore the compute mode");
    if (record->interval_changed && wanted_interval(inputs) == INTERVAL_DEFAULT && card->mig != MIG_ON)
        add_interval(list, INTERVAL_DEFAULT);

    VEC_FOREACH(slice, &card->slices) {
        struct place place = place_of_slice(slice);

        if (must_destroy(inputs, slice) && !has_daemon(record, &place))
            add_slice_action(list, ACTION_DESTROY_SLICE, card, &place);
    }
}

bool needs_mig_trial(const struct card_record *record, enum reset reset)
{
    const struct card *card = &record->card;

    return (record->config.layout == LAYOUT_ON_DEMAND || record->config.layout == LAYOUT_FIXED) &&
           card->mig == MIG_OFF &&
           card_config_may_switch_mig(&record->config, card, reset == RESET_REFUSED) &&
           (!card->profiles.count || reset == RESET_DOUBTED ||
            (card_needs_reset_for_mig(card) && reset == RESET_UNTRIED));
}

/* On demand, MIG mode stays on after the last slice has gone, since the next claim is as likely to be for a
 * slice. Under a config without slices, gpucarve switches off a MIG mode that it switched on. */
static void switch_mode(steps *list, const struct step_inputs *inputs)
{
    const struct card_record *record = inputs->record;
    const struct card *card = &record->card;
    bool whole = is_granted(inputs, &(struct place){0});
    bool sliced = record->config.layout == LAYOUT_FIXED || needs_mig_trial(record, inputs->reset);
    bool give_back = record->made_mig && record->config.layout == LAYOUT_WHOLE;
    bool may_switch = card_config_may_switch_mig(&record->config, card, inputs->reset == RESET_REFUSED) ||
                      (give_back && !card_needs_reset_for_mig(card) && inputs->reset != RESET_REFUSED);

    VEC_FOREACH(piece, &inputs->pieces)
        sliced |= (*piece)->place.sliced;
    if (inputs->ledger_incomplete || record->daemons.count || !may_switch)
        return;

    if (card->mig == MIG_ON && !card->slices.count &&
        (whole || ((record->config.clear_slices || give_back) && !sliced)))
        add_action(list, ACTION_MIG_OFF, "switch MIG mode off");
    else if (card->mig == MIG_OFF && sliced && !whole && !record->made_exclusive)
        add_action(list, ACTION_MIG_ON, "switch MIG mode on");
}

/* The MIG mode in which gpucarve found the card. If it has never switched the mode, that is the present
 * one. */
static enum mig_mode found_mig_mode(const struct card_record *record)
{
    return record->found_mig ? MIG_ON : record->made_mig ? MIG_OFF : record->card.mig;
}

static void restore_modes(steps *list, const struct step_inputs *inputs)
{
    const struct card_record *record = inputs->record;
    const struct card *card = &record->card;
    bool may_switch =
        inputs->reset != RESET_REFUSED && (!card_needs_reset_for_mig(card) || record->config.allow_reset);

    if (inputs->ledger_incomplete || inputs->pieces.count || record->daemons.count ||
        record->made_exclusive || card->slices.count)
        return;
    if (may_switch && card->mig == MIG_ON && found_mig_mode(record) == MIG_OFF)
        add_action(list, ACTION_MIG_OFF, "switch MIG mode off");
    else if (may_switch && card->mig == MIG_OFF && found_mig_mode(record) == MIG_ON)
        add_action(list, ACTION_MIG_ON, "switch MIG mode on");
    else if (record->found_exclusive && card->mig != MIG_ON)
        add_action(list, ACTION_COMPUTE_EXCLUSIVE, "make the compute mode exclusive");
}

static void cut(steps *list, const struct card *card, const struct place *place)
{
    if (card->mig != MIG_ON || !place->sliced)
        return;
    VEC_FOREACH(slice, &card->slices) {
        struct place there = place_of_slice(slice);
        bool unfinished = place_equal(&there, place) && !slice->instances.count;

        if (!unfinished && places_overlap(card, &there, place))
            return;
    }
    add_slice_action(list, ACTION_CREATE_SLICE, card, place);
}

static bool is_blocked_by_exclusive_mode(const struct piece *piece, const struct card *card)
{
    return piece->sharing == SHARING_TIME_SLICING && !piece->place.sliced && card->exclusive;
}

static void share(steps *list, const struct step_inputs *inputs, const struct piece *piece)
{
    const struct card *card = &inputs->record->card;
    const struct sharing_state *sharing_state = inputs->sharing_state;
    const char *device = place_uuid(card, &piece->place);

    if (!device)
        return;
    if (piece->interval != INTERVAL_DEFAULT &&
        !(sharing_state->interval_set && sharing_state->interval == piece->interval))
        add_interval(list, piece->interval);
    /* Another tool's MPS may have left the card in exclusive mode. */
    if (is_blocked_by_exclusive_mode(piece, card) && !inputs->record->made_exclusive)
        add_action(list, ACTION_COMPUTE_DEFAULT, "make the compute mode the default");
    if (piece->sharing != SHARING_MPS)
        return;

    /* Otherwise a client that cannot reach the daemon runs with no limits. MIG mode has no such guard. */
    if (!piece->place.sliced && !card->exclusive)
        add_action(list, ACTION_COMPUTE_EXCLUSIVE, "make the compute mode exclusive");
    else if (!strings_contain(&sharing_state->answering, device))
        VEC_PUSH(list, {.kind = STEP_START_MPS,
                        .device = xstrdup(device),
                        .cap = piece->daemon_cap,
                        .text = xasprintf("start the MPS daemon of %s", device)});
}

steps steps_due(const struct step_inputs *inputs)
{
    const struct card_record *record = inputs->record;
    steps list = {0};

    if (!inputs->ledger_incomplete)
        undo(&list, inputs);
    if (inputs->restoring && record->config.excluded)
        restore_modes(&list, inputs);
    else
        switch_mode(&list, inputs);
    VEC_FOREACH(piece, &inputs->pieces) {
        cut(&list, &record->card, &(*piece)->place);
        share(&list, inputs, *piece);
    }
    if (record->config.layout == LAYOUT_FIXED)
        VEC_FOREACH(slice, &record->config.slices)
            cut(&list, &record->card, &(struct place){true, slice->profile_id, slice->start});
    return list;
}

void step_clear(struct step *step)
{
    free(TAKE(step->device));
    free(TAKE(step->text));
}

void steps_clear(steps *list)
{
    VEC_CLEAR(list, step_clear);
}

/* Sets a flag, and returns whether that changed it. */
static bool set(bool *flag, bool value)
{
    bool changed = *flag != value;

    *flag = value;
    return changed;
}

bool step_record_intent(const struct step *step, struct card_record *record)
{
    struct place place = {true, step->action.profile_id, step->action.start};

    if (step->kind != STEP_ACT)
        return step->kind == STEP_START_MPS && strings_add_once(&record->daemons, step->device);

    switch (step->action.kind) {
    case ACTION_CREATE_SLICE:
        if (record_owns(record, &place) || card_slice(&record->card, place.profile_id, place.start))
            return false;
        VEC_PUSH(&record->cuts, place);
        return true;
    case ACTION_MIG_ON:
        return set(&record->made_mig, true);
    case ACTION_MIG_OFF:
        return !record->made_mig && set(&record->found_mig, true);
    case ACTION_COMPUTE_EXCLUSIVE:
        return !record->found_exclusive && set(&record->made_exclusive, true);
    case ACTION_COMPUTE_DEFAULT:
        return !record->made_exclusive && set(&record->found_exclusive, true);
    case ACTION_SET_INTERVAL:
        return set(&record->interval_changed, true);
    default:
        return false;
    }
}

bool step_retract_intent(const struct step *step, struct card_record *record)
{
    if (step->kind == STEP_ACT && step->action.kind == ACTION_COMPUTE_EXCLUSIVE)
        return set(&record->made_exclusive, record->card.exclusive);
    if (step->kind == STEP_ACT && step->action.kind == ACTION_SET_INTERVAL)
        return set(&record->interval_changed, false);
    return false;
}

bool step_done(const struct step *step, struct card_record *record, struct sharing_state *sharing_state)
{
    switch (step->kind) {
    case STEP_START_MPS:
        strings_add_once(&sharing_state->answering, step->device);
        return false;
    case STEP_STOP_MPS:
        strings_remove(&sharing_state->answering, step->device);
        strings_remove(&record->daemons, step->device);
        return true;
    case STEP_ACT:
        break;
    }
    if (step->action.kind == ACTION_COMPUTE_DEFAULT)
        return set(&record->made_exclusive, false);
    if (step->action.kind != ACTION_SET_INTERVAL)
        return false;
    sharing_state->interval_set = true;
    sharing_state->interval = step->action.interval;
    return set(&record->interval_changed, step->action.interval != INTERVAL_DEFAULT);
}

bool record_prune(struct card_record *record)
{
    bool changed = set(&record->made_exclusive, record->made_exclusive && record->card.mig != MIG_ON);

    changed |= set(&record->made_mig, record->made_mig && record->card.mig == MIG_ON);
    changed |= set(&record->found_mig, record->found_mig && (record->card.mig != MIG_ON || record->made_mig));
    changed |= set(&record->found_exclusive, record->found_exclusive && !record->card.exclusive);
    for (size_t i = record->cuts.count; i-- > 0;) {
        struct place *place = &record->cuts.items[i];

        if (!card_slice(&record->card, place->profile_id, place->start)) {
            VEC_REMOVE(&record->cuts, place);
            changed = true;
        }
    }
    return changed;
}

bool piece_is_ready(const struct piece *piece, const struct card_record *record,
                    const struct sharing_state *sharing_state)
{
    const struct card *card = &record->card;
    const char *device = place_uuid(card, &piece->place);
    enum interval interval = sharing_state->interval_set ? sharing_state->interval : INTERVAL_DEFAULT;

    if (!device || card->failure)
        return false;
    if (piece->sharing == SHARING_MPS)
        return strings_contain(&sharing_state->answering, device);
    if (has_daemon(record, &piece->place) || record->made_exclusive ||
        is_blocked_by_exclusive_mode(piece, card))
        return false;
    return piece->interval == INTERVAL_DEFAULT || piece->interval == interval;
}

strings record_changes(const struct card_record *record)
{
    const struct card *card = &record->card;
    strings changes = {0};

    if (record->cuts.count)
        strings_add(&changes, "%zu slice%s of gpucarve's", record->cuts.count, PLURAL(record->cuts.count));
    if (record->daemons.count)
        strings_add(&changes, "an MPS daemon");
    if (found_mig_mode(record) != card->mig)
        strings_add(&changes, "MIG mode %s", card->mig == MIG_ON ? "on" : "off");
    if (record->made_exclusive || (record->found_exclusive && card->mig != MIG_ON))
        strings_add(&changes, "the %s compute mode", card->exclusive ? "exclusive" : "default");
    if (record->interval_changed && card->mig != MIG_ON)
        strings_add(&changes, "a changed time-slice interval");
    return changes;
}

bool record_is_restored(const struct card_record *record)
{
    CLEANUP(strings_clear) strings changes = record_changes(record);

    return !changes.count;
}
