#include "node/cards/card_reconciler.h"

#include "base/log.h"
#include "core/card/links.h"
#include "core/fabric/protocol.h"
#include "gpu/gpu.h"
#include "gpu/mps.h"
#include "node/state/offer_status.h"

#define RETRY_FIRST_MS 100
#define RETRY_MAX_MS 10000
#define SUSPECT_READINGS_MAX 2

static void advance(struct card_state *state);

static void on_retry(void *state)
{
    card_reconcile(state);
}

struct card_state *card_add(struct node_state *node, struct card_record *record)
{
    struct card_state *state = NEW(struct card_state, .node = node, .record = TAKE(*record));

    state->reconciler = NEW(struct card_reconciler, .retry = timer_new(node->env->loop, on_retry, state));
    VEC_PUSH(&node->cards, state);
    offer_status_update(state);
    return state;
}

void card_remove(struct card_state *state)
{
    struct card_reconciler *reconciler = state->reconciler;

    VEC_FOREACH(entry, &state->node->cards)
        if (*entry == state) {
            VEC_REMOVE(&state->node->cards, entry);
            break;
        }
    step_clear(&reconciler->step);
    strings_clear(&reconciler->tried);
    error_clear(&reconciler->failure);
    timer_free(reconciler->retry);
    free(reconciler);
    card_state_free(state);
}

void card_expire_mode_block(struct card_state *state)
{
    if (now_ms() < state->mode_blocked_until)
        trigger_within(state->node->env->reconcile, state->mode_blocked_until - now_ms());
    else if (!card_has_grants(state) && TAKE(state->mode_blocked_until))
        card_reconcile(state);
}

int card_save(struct card_state *state)
{
    ERROR(err);

    if (card_state_save(state, &err) == 0)
        return 0;
    log_error("%s", err.message);
    return error_set(&state->reconciler->failure, "%s", err.message);
}

void card_mark_unreadable(struct card_state *state, const char *why)
{
    struct card *card = &state->record.card;

    if (streq(card->failure, why))
        return;
    if (!card->failure && !state->node->driver.failure &&
        !(card_is_fabric(card) && state->record.config.excluded))
        node_warn(state->node->env, "CardUnreadable", "gpu-%u is closed: %s", card->number, why);
    replace_string(&card->failure, why);
    offer_status_update(state);
    trigger_soon(state->node->env->reconcile);
}

void card_report_nvlink(struct card_state *state)
{
    const struct card *card = &state->record.card;

    if (card->nvlink == state->reported_nvlink)
        return;
    state->reported_nvlink = card->nvlink;
    if (card_waits_for_nvlink(state))
        node_warn(
            state->node->env, "NVLinkNotReady",
            "gpu-%u is closed until Fabric Manager has registered it. Check nvidia-fabricmanager; to offer "
            "the card regardless, pass --ignore-nvlink-state",
            card->number);
    else if (card->nvlink == NVLINK_FAILED)
        node_warn(state->node->env, "NVLinkFailed",
                  "gpu-%u could not join its NVLink fabric. It stays open, and has no peer access",
                  card->number);
}

/* Offers point into the card's profiles, and an old driver hides those while MIG mode is off. So the profiles
 * of the first reading are kept, unless the driver may have changed. */
static void take_reading(struct card_state *state, struct card *fresh)
{
    struct card *card = &state->record.card;
    bool new_profiles =
        fresh->profiles.count && (fresh->profiles.count != card->profiles.count || !state->readings);
    bool new_links = links_any(&fresh->links) && !links_any(&card->links);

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
    links_remember(&fresh->links, &card->links);
    card_clear(card);
    *card = TAKE(*fresh);
    state->readings++;
    card_report_nvlink(state);
    if (record_prune(&state->record) || new_profiles || new_links)
        card_save(state);
    if (new_links)
        trigger_soon(state->node->env->reconcile);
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
        state->mode_blocked_until = now_ms() + state->node->env->options->fault_hold_ms;
    if (reset != history->reset && card_needs_reset_for_mig(&state->record.card)) {
        history->reset = reset;
        node_save_history(state->node);
    }
    if (failure && card_reset_status(state) == RESET_REFUSED)
        node_warn(state->node->env, "ResetRefused", "gpu-%u keeps its MIG mode: %s", history->number,
                  failure->message);
}

static void on_step_done(const struct error *failure, void *context)
{
    struct card_state *state = context;
    const struct step *step = &state->reconciler->step;
    unsigned number = state->record.card.number;

    if (failure) {
        error_format(&state->reconciler->failure, failure->code, "cannot %s on gpu-%u: %s", step->text,
                     number, failure->message);
        log_warning("%s", state->reconciler->failure.message);
        if (state->reconciler->step_noted && step_retract_intent(step, &state->record))
            card_save(state);
    } else {
        log_info("gpu-%u: %s: done", number, step->text);
        if (step_done(step, &state->record, &state->sharing_state))
            card_save(state);
    }
    if (step->kind == STEP_ACT && (step->action.kind == ACTION_MIG_ON || step->action.kind == ACTION_MIG_OFF))
        note_mode_switch(state, failure);
    advance(state);
}

static void end_pass(struct card_state *state, bool unfinished)
{
    state->reconciler->busy = false;
    state->passes++;
    state->failed_passes = unfinished ? state->failed_passes + 1 : 0;
    if (state->reconciler->again || unfinished)
        timer_set(state->reconciler->retry,
                  state->reconciler->again ? 0
                                           : backoff_ms(state->failed_passes, RETRY_FIRST_MS, RETRY_MAX_MS));
    state->node->card_progressed(state->node->progress_context);
    trigger_soon(state->node->env->reconcile);
}

/* NVML also answers "not supported" after a temporary fault. A reading that lacks a profile would seem to
 * have lost the slices of that profile, so it is not believed at once. */
static bool lost_mig_support(const struct card *before, const struct card *after)
{
    return (before->mig != MIG_UNSUPPORTED && after->mig == MIG_UNSUPPORTED) ||
           (after->profiles.count && after->profiles.count < before->profiles.count);
}

static void on_acted(struct card *after, const struct error *failure, void *context)
{
    struct card_state *state = context;

    if (!after || after->failure) {
        const char *why = failure ? failure->message : after ? after->failure : "NVML gave no answer";

        error_format(&state->reconciler->failure, failure ? failure->code : GPU_FAILED,
                     "cannot read gpu-%u: %s", state->record.card.number, why);
        /* A single failure may only mean that the NVML worker was replaced. */
        if (state->failed_passes || state->reconciler->failure.code != GPU_FAILED)
            card_mark_unreadable(state, why);
        end_pass(state, true);
        return;
    }
    if (lost_mig_support(&state->record.card, after) && state->failed_passes < SUSPECT_READINGS_MAX) {
        gpu_release(state->node->env->gpu);
        end_pass(state, true);
        return;
    }
    take_reading(state, after);
    if (state->reconciler->step.text)
        on_step_done(failure, state);
    else
        advance(state);
}

static steps due_steps(const struct card_state *state)
{
    struct step_inputs inputs = {.record = &state->record,
                                 .sharing_state = &state->sharing_state,
                                 .reset = card_reset_status(state),
                                 .restoring = state->restoring,
                                 .ledger_incomplete = grant_table_is_incomplete(&state->node->grants)};

    VEC_FOREACH(grant, &state->node->grants.list)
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

    gpu_act(state->node->env->gpu, card->uuid, action, state->readings ? card->profiles.count : 0, on_acted,
            state);
}

static void take_step(struct card_state *state)
{
    const struct step *step = &state->reconciler->step;
    struct node_state *node = state->node;

    switch (step->kind) {
    case STEP_ACT:
        act(state, &step->action);
        break;
    case STEP_START_MPS:
        mps_ensure(node->env->mps, step->device,
                   &(struct mps_limits){step->cap.memory_mib, step->cap.compute_percent}, on_step_done,
                   state);
        break;
    case STEP_STOP_MPS:
        /* Whether or not the stop succeeds, no prepare may rely on this daemon any more. */
        strings_remove(&state->sharing_state.answering, step->device);
        mps_stop(node->env->mps, step->device, on_step_done, state);
        break;
    }
}

static void advance(struct card_state *state)
{
    step_clear(&state->reconciler->step);
    state->node->card_progressed(state->node->progress_context);

    CLEANUP(steps_clear) steps due = due_steps(state);

    VEC_FOREACH(step, &due) {
        if (!strings_add_once(&state->reconciler->tried, step->text))
            continue;
        state->reconciler->step_noted = step_record_intent(step, &state->record);
        /* After a failed pass the record on disk may be behind the one in memory. */
        if ((state->reconciler->step_noted || state->failed_passes) && card_save(state) < 0)
            continue;
        state->reconciler->step = TAKE(*step);
        take_step(state);
        return;
    }
    end_pass(state, due.count > 0);
}

void card_reconcile(struct card_state *state)
{
    state->reconciler->again = state->reconciler->busy || state->node->driver.closed_for_detach;
    if (state->reconciler->again)
        return;
    state->reconciler->busy = true;
    timer_cancel(state->reconciler->retry);
    step_clear(&state->reconciler->step);
    strings_clear(&state->reconciler->tried);
    error_clear(&state->reconciler->failure);
    act(state, &(struct action){.kind = ACTION_INSPECT});
}
