#include "node/cards/card_reconciler.h"

#include "base/log.h"
#include "core/fabric/protocol.h"
#include "gpu/gpu.h"
#include "gpu/mps.h"
#include "node/cards/prepare.h"
#include "node/reconcile.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#define RETRY_FIRST_MS 100
#define RETRY_MAX_MS 10000
#define STUCK_PASSES 4
#define MODE_ATTEMPTS 6
#define DOUBTED_READINGS 2

static void advance(struct card_state *state);

static void on_retry(void *state)
{
    card_reconcile(state);
}

struct card_state *card_reconciler_add(struct node *node, struct card_record *record)
{
    struct card_state *state = NEW(struct card_state, .node = node, .record = TAKE(*record));

    state->retry = timer_new(node->loop, on_retry, state);
    VEC_PUSH(&node->cards, state);
    offer_status_update(state);
    return state;
}

void card_reconciler_remove(struct card_state *state)
{
    if (state->rollout.fallback)
        card_config_clear(state->rollout.fallback);
    free(state->rollout.fallback);
    card_config_clear(&state->rollout.wanted);
    strings_clear(&state->rollout.notes);
    free(state->rollout.layout);
    offers_clear(&state->offers);
    free(state->offers_inputs);
    fields_clear(card_record_fields, &state->record);
    strings_clear(&state->sharing_state.answering);
    step_clear(&state->step);
    strings_clear(&state->tried);
    error_clear(&state->failure);
    timer_free(state->retry);
    free(state);
}

struct card_history *card_state_history(const struct card_state *state)
{
    return history_of(&state->node->history, &state->record.card);
}

enum reset card_reset_status(const struct card_state *state)
{
    if (state->mode_blocked_until)
        return RESET_REFUSED;
    return state->mode_failures >= MODE_ATTEMPTS ? RESET_DOUBTED : card_state_history(state)->reset;
}

void card_expire_mode_block(struct card_state *state)
{
    if (now_ms() < state->mode_blocked_until)
        review_within(state->node, state->mode_blocked_until - now_ms());
    else if (!card_has_grants(state) && TAKE(state->mode_blocked_until))
        card_reconcile(state);
}

bool card_is_stuck(const struct card_state *state)
{
    return state->failed_passes >= STUCK_PASSES;
}

bool card_has_grants(const struct card_state *state)
{
    VEC_FOREACH(grant, &state->node->grants)
        if (grant_uses_card(*grant, state->record.card.uuid))
            return true;
    return false;
}

int card_state_save(struct card_state *state)
{
    ERROR(err);

    if (store_write(state->node->store, STORE_CARDS, state->record.card.uuid, card_record_fields,
                    &state->record, &err) == 0)
        return 0;
    log_error("%s", err.message);
    return error_set(&state->failure, "%s", err.message);
}

void card_mark_unreadable(struct card_state *state, const char *why)
{
    struct card *card = &state->record.card;

    if (streq(card->failure, why))
        return;
    if (!card->failure && !state->node->no_driver && !(card_is_fabric(card) && state->record.config.excluded))
        node_warn(state->node, "CardUnreadable", "gpu-%u is closed: %s", card->number, why);
    replace_string(&card->failure, why);
    offer_status_update(state);
    review_soon(state->node);
}

void card_report_nvlink(struct card_state *state)
{
    const struct card *card = &state->record.card;

    if (card->nvlink == state->reported_nvlink)
        return;
    state->reported_nvlink = card->nvlink;
    if (card_waits_for_nvlink(state))
        node_warn(
            state->node, "NVLinkNotReady",
            "gpu-%u is closed until Fabric Manager has registered it. Check nvidia-fabricmanager; to offer "
            "the card regardless, pass --ignore-nvlink-state",
            card->number);
    else if (card->nvlink == NVLINK_FAILED)
        node_warn(state->node, "NVLinkFailed",
                  "gpu-%u could not join its NVLink fabric. It stays open, and has no peer access",
                  card->number);
}

bool card_waits_for_nvlink(const struct card_state *state)
{
    return state->record.card.nvlink == NVLINK_WAITING && !state->node->options->ignore_nvlink_state;
}

/* Offers point into the profiles, and an old driver hides them while MIG mode is off. So the first stay,
 * unless the driver may be a new one. */
static void take_reading(struct card_state *state, struct card *fresh)
{
    struct card *card = &state->record.card;
    bool new_profiles =
        fresh->profiles.count && (fresh->profiles.count != card->profiles.count || !state->readings);

    if (card->failure)
        log_info("gpu-%u can be read again", card->number);
    if (new_profiles || fresh->reserved_mib != card->reserved_mib)
        free(TAKE(state->offers_inputs));
    if (!new_profiles) {
        __typeof__(card->profiles) unwanted = fresh->profiles;

        fresh->profiles = card->profiles;
        card->profiles = unwanted;
    }
    fresh->number = card->number;
    card_clear(card);
    *card = TAKE(*fresh);
    state->readings++;
    card_report_nvlink(state);
    if (record_prune(&state->record) || new_profiles)
        card_state_save(state);
    offer_status_update(state);
}

static void note_mode_switch(struct card_state *state, const struct error *failure)
{
    struct card_history *history = card_state_history(state);
    enum reset reset = !failure                             ? RESET_WORKS
                       : failure->code == GPU_RESET_REFUSED ? RESET_REFUSED
                                                            : history->reset;

    state->mode_failures = failure ? state->mode_failures + 1 : 0;
    if (state->mode_failures >= MODE_ATTEMPTS)
        state->mode_blocked_until = now_ms() + state->node->options->fault_hold_ms;
    if (reset != history->reset && card_needs_reset_for_mig(&state->record.card)) {
        history->reset = reset;
        node_save_history(state->node);
    }
    if (failure && card_reset_status(state) == RESET_REFUSED)
        node_warn(state->node, "ResetRefused", "gpu-%u keeps its MIG mode: %s", history->number,
                  failure->message);
}

static void on_step_done(const struct error *failure, void *context)
{
    struct card_state *state = context;
    const struct step *step = &state->step;
    unsigned number = state->record.card.number;

    if (failure) {
        error_format(&state->failure, failure->code, "cannot %s on gpu-%u: %s", step->text, number,
                     failure->message);
        log_warning("%s", state->failure.message);
        if (state->step_noted && step_retract_intent(step, &state->record))
            card_state_save(state);
    } else {
        log_info("gpu-%u: %s: done", number, step->text);
        if (step_done(step, &state->record, &state->sharing_state))
            card_state_save(state);
    }
    if (step->kind == STEP_ACT && (step->action.kind == ACTION_MIG_ON || step->action.kind == ACTION_MIG_OFF))
        note_mode_switch(state, failure);
    advance(state);
}

static void end_pass(struct card_state *state, bool unfinished)
{
    state->busy = false;
    state->passes++;
    state->failed_passes = unfinished ? state->failed_passes + 1 : 0;
    if (state->again || unfinished)
        timer_set(state->retry,
                  state->again ? 0 : backoff_ms(state->failed_passes, RETRY_FIRST_MS, RETRY_MAX_MS));
    preparer_advance(state->node);
    review_soon(state->node);
}

/* NVML also says "not supported" when it stumbles, and a card that hid a profile would seem to have lost the
 * slices of that profile. */
static bool has_forgotten_mig(const struct card *before, const struct card *after)
{
    return (before->mig != MIG_UNSUPPORTED && after->mig == MIG_UNSUPPORTED) ||
           (after->profiles.count && after->profiles.count < before->profiles.count);
}

static void on_acted(struct card *after, const struct error *failure, void *context)
{
    struct card_state *state = context;

    if (!after || after->failure) {
        const char *why = failure ? failure->message : after ? after->failure : "NVML gave no answer";

        error_format(&state->failure, failure ? failure->code : GPU_FAILED, "cannot read gpu-%u: %s",
                     state->record.card.number, why);
        /* One failure may be no more than a worker that was replaced. */
        if (state->failed_passes || state->failure.code != GPU_FAILED)
            card_mark_unreadable(state, why);
        end_pass(state, true);
        return;
    }
    if (has_forgotten_mig(&state->record.card, after) && state->failed_passes < DOUBTED_READINGS) {
        gpu_release(state->node->gpu);
        end_pass(state, true);
        return;
    }
    take_reading(state, after);
    if (state->step.text)
        on_step_done(failure, state);
    else
        advance(state);
}

static steps due_steps(const struct card_state *state)
{
    struct step_inputs inputs = {.record = &state->record,
                                 .sharing_state = &state->sharing_state,
                                 .reset = card_reset_status(state),
                                 .ledger_incomplete = state->node->lost_grants.count > 0};

    VEC_FOREACH(grant, &state->node->grants)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, state->record.card.uuid))
                VEC_PUSH(&inputs.pieces, piece);

    steps due = steps_due(&inputs);

    VEC_FREE(&inputs.pieces);
    return due;
}

static void act(struct card_state *state, const struct action *action)
{
    const struct card *card = &state->record.card;

    gpu_act(state->node->gpu, card->uuid, action, state->readings ? card->profiles.count : 0, on_acted,
            state);
}

static void take_step(struct card_state *state)
{
    const struct step *step = &state->step;
    struct node *node = state->node;

    switch (step->kind) {
    case STEP_ACT:
        act(state, &step->action);
        break;
    case STEP_START_MPS:
        mps_ensure(node->mps, step->device,
                   &(struct mps_limits){step->cap.memory_mib, step->cap.compute_percent}, on_step_done,
                   state);
        break;
    case STEP_STOP_MPS:
        /* Whatever comes of it, the daemon can no longer be counted on. */
        strings_remove(&state->sharing_state.answering, step->device);
        mps_stop(node->mps, step->device, on_step_done, state);
        break;
    }
}

static void advance(struct card_state *state)
{
    step_clear(&state->step);
    preparer_advance(state->node);

    CLEANUP(steps_clear) steps due = due_steps(state);

    VEC_FOREACH(step, &due) {
        if (!strings_add_once(&state->tried, step->text))
            continue;
        state->step_noted = step_record_intent(step, &state->record);
        /* After a failed pass the record on disk may be behind the one in memory. */
        if ((state->step_noted || state->failed_passes) && card_state_save(state) < 0)
            continue;
        state->step = TAKE(*step);
        take_step(state);
        return;
    }
    end_pass(state, due.count > 0);
}

void card_reconcile(struct card_state *state)
{
    state->again = state->busy || state->node->hands_off;
    if (state->again)
        return;
    state->busy = true;
    timer_cancel(state->retry);
    step_clear(&state->step);
    strings_clear(&state->tried);
    error_clear(&state->failure);
    act(state, &(struct action){.kind = ACTION_INSPECT});
}
