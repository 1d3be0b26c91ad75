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

static void advance(struct steward *steward);

static void on_retry(void *steward)
{
    steward_wake(steward);
}

struct steward *steward_add(struct node *node, struct card_record *record)
{
    struct steward *steward = NEW(struct steward, .node = node, .record = TAKE(*record));

    steward->retry = timer_new(node->loop, on_retry, steward);
    VEC_PUSH(&node->stewards, steward);
    closures_update(steward);
    return steward;
}

void steward_free(struct steward *steward)
{
    if (steward->change.fallback)
        card_config_clear(steward->change.fallback);
    free(steward->change.fallback);
    card_config_clear(&steward->change.wanted);
    strings_clear(&steward->change.notes);
    free(steward->change.layout);
    offers_clear(&steward->offers);
    free(steward->offers_basis);
    fields_clear(card_record_fields, &steward->record);
    strings_clear(&steward->sharing_state.answering);
    step_clear(&steward->step);
    strings_clear(&steward->tried);
    error_clear(&steward->failure);
    timer_free(steward->retry);
    free(steward);
}

struct card_history *steward_history(const struct steward *steward)
{
    return history_of(&steward->node->history, &steward->record.card);
}

enum reset steward_reset(const struct steward *steward)
{
    if (steward->mode_blocked_until)
        return RESET_REFUSED;
    return steward->mode_failures >= MODE_ATTEMPTS ? RESET_DOUBTED : steward_history(steward)->reset;
}

void steward_reconsider_mode(struct steward *steward)
{
    if (now_ms() < steward->mode_blocked_until)
        review_within(steward->node, steward->mode_blocked_until - now_ms());
    else if (!steward_has_work(steward) && TAKE(steward->mode_blocked_until))
        steward_wake(steward);
}

bool steward_is_stuck(const struct steward *steward)
{
    return steward->failed_passes >= STUCK_PASSES;
}

bool steward_has_work(const struct steward *steward)
{
    VEC_FOREACH(grant, &steward->node->grants)
        if (grant_uses_card(*grant, steward->record.card.uuid))
            return true;
    return false;
}

int steward_save(struct steward *steward)
{
    ERROR(err);

    if (store_write(steward->node->store, SHELF_CARDS, steward->record.card.uuid, card_record_fields,
                    &steward->record, &err) == 0)
        return 0;
    log_error("%s", err.message);
    return error_set(&steward->failure, "%s", err.message);
}

void steward_set_failure(struct steward *steward, const char *why)
{
    struct card *card = &steward->record.card;

    if (streq(card->failure, why))
        return;
    if (!card->failure && !steward->node->no_driver &&
        !(card_is_fabric(card) && steward->record.config.excluded))
        node_warn(steward->node, "CardUnreadable", "gpu-%u is closed: %s", card->number, why);
    replace_string(&card->failure, why);
    closures_update(steward);
    review_soon(steward->node);
}

void steward_report_nvlink(struct steward *steward)
{
    const struct card *card = &steward->record.card;

    if (card->nvlink == steward->reported_nvlink)
        return;
    steward->reported_nvlink = card->nvlink;
    if (steward_waits_for_nvlink(steward))
        node_warn(
            steward->node, "NVLinkNotReady",
            "gpu-%u is closed until Fabric Manager has registered it. Check nvidia-fabricmanager; to offer "
            "the card regardless, pass --ignore-nvlink-state",
            card->number);
    else if (card->nvlink == NVLINK_FAILED)
        node_warn(steward->node, "NVLinkFailed",
                  "gpu-%u could not join its NVLink fabric. It stays open, and has no peer access",
                  card->number);
}

bool steward_waits_for_nvlink(const struct steward *steward)
{
    return steward->record.card.nvlink == NVLINK_WAITING && !steward->node->options->ignore_nvlink_state;
}

/* Offers point into the profiles, and an old driver hides them while MIG mode is off. So the first stay,
 * unless the driver may be a new one. */
static void take_reading(struct steward *steward, struct card *fresh)
{
    struct card *card = &steward->record.card;
    bool new_profiles =
        fresh->profiles.count && (fresh->profiles.count != card->profiles.count || !steward->readings);

    if (card->failure)
        log_info("gpu-%u can be read again", card->number);
    if (new_profiles || fresh->reserved_mib != card->reserved_mib)
        free(TAKE(steward->offers_basis));
    if (!new_profiles) {
        __typeof__(card->profiles) unwanted = fresh->profiles;

        fresh->profiles = card->profiles;
        card->profiles = unwanted;
    }
    fresh->number = card->number;
    card_clear(card);
    *card = TAKE(*fresh);
    steward->readings++;
    steward_report_nvlink(steward);
    if (record_tidy(&steward->record) || new_profiles)
        steward_save(steward);
    closures_update(steward);
}

static void note_mode_switch(struct steward *steward, const struct error *failure)
{
    struct card_history *history = steward_history(steward);
    enum reset reset = !failure                             ? RESET_WORKS
                       : failure->code == GPU_RESET_REFUSED ? RESET_REFUSED
                                                            : history->reset;

    steward->mode_failures = failure ? steward->mode_failures + 1 : 0;
    if (steward->mode_failures >= MODE_ATTEMPTS)
        steward->mode_blocked_until = now_ms() + steward->node->options->fault_hold_ms;
    if (reset != history->reset && card_needs_reset_for_mig(&steward->record.card)) {
        history->reset = reset;
        store_history(steward->node);
    }
    if (failure && steward_reset(steward) == RESET_REFUSED)
        node_warn(steward->node, "ResetRefused", "gpu-%u keeps its MIG mode: %s", history->number,
                  failure->message);
}

static void on_step_done(const struct error *failure, void *context)
{
    struct steward *steward = context;
    const struct step *step = &steward->step;
    unsigned number = steward->record.card.number;

    if (failure) {
        error_format(&steward->failure, failure->code, "cannot %s on gpu-%u: %s", step->text, number,
                     failure->message);
        log_warning("%s", steward->failure.message);
        if (steward->step_noted && step_retract(step, &steward->record))
            steward_save(steward);
    } else {
        log_info("gpu-%u: %s: done", number, step->text);
        if (step_done(step, &steward->record, &steward->sharing_state))
            steward_save(steward);
    }
    if (step->kind == STEP_ACT && (step->action.kind == ACTION_MIG_ON || step->action.kind == ACTION_MIG_OFF))
        note_mode_switch(steward, failure);
    advance(steward);
}

static void end_pass(struct steward *steward, bool unfinished)
{
    steward->busy = false;
    steward->passes++;
    steward->failed_passes = unfinished ? steward->failed_passes + 1 : 0;
    if (steward->again || unfinished)
        timer_set(steward->retry,
                  steward->again ? 0 : backoff_ms(steward->failed_passes, RETRY_FIRST_MS, RETRY_MAX_MS));
    preparations_advance(steward->node);
    review_soon(steward->node);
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
    struct steward *steward = context;

    if (!after || after->failure) {
        const char *why = failure ? failure->message : after ? after->failure : "NVML gave no answer";

        error_format(&steward->failure, failure ? failure->code : GPU_FAILED, "cannot read gpu-%u: %s",
                     steward->record.card.number, why);
        /* One failure may be no more than a worker that was replaced. */
        if (steward->failed_passes || steward->failure.code != GPU_FAILED)
            steward_set_failure(steward, why);
        end_pass(steward, true);
        return;
    }
    if (has_forgotten_mig(&steward->record.card, after) && steward->failed_passes < DOUBTED_READINGS) {
        gpu_release(steward->node->gpu);
        end_pass(steward, true);
        return;
    }
    take_reading(steward, after);
    if (steward->step.text)
        on_step_done(failure, steward);
    else
        advance(steward);
}

static steps due_steps(const struct steward *steward)
{
    struct step_inputs inputs = {.record = &steward->record,
                                 .sharing_state = &steward->sharing_state,
                                 .reset = steward_reset(steward),
                                 .unsure = steward->node->lost_grants.count > 0};

    VEC_FOREACH(grant, &steward->node->grants)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, steward->record.card.uuid))
                VEC_PUSH(&inputs.pieces, piece);

    steps due = steps_due(&inputs);

    VEC_FREE(&inputs.pieces);
    return due;
}

static void act(struct steward *steward, const struct action *action)
{
    const struct card *card = &steward->record.card;

    gpu_act(steward->node->gpu, card->uuid, action, steward->readings ? card->profiles.count : 0, on_acted,
            steward);
}

static void take_step(struct steward *steward)
{
    const struct step *step = &steward->step;
    struct node *node = steward->node;

    switch (step->kind) {
    case STEP_ACT:
        act(steward, &step->action);
        break;
    case STEP_START_MPS:
        mps_ensure(node->mps, step->device,
                   &(struct mps_limits){step->cap.memory_mib, step->cap.compute_percent}, on_step_done,
                   steward);
        break;
    case STEP_STOP_MPS:
        /* Whatever comes of it, the daemon can no longer be counted on. */
        strings_remove(&steward->sharing_state.answering, step->device);
        mps_stop(node->mps, step->device, on_step_done, steward);
        break;
    }
}

static void advance(struct steward *steward)
{
    step_clear(&steward->step);
    preparations_advance(steward->node);

    CLEANUP(steps_clear) steps due = due_steps(steward);

    VEC_FOREACH(step, &due) {
        if (!strings_add_once(&steward->tried, step->text))
            continue;
        steward->step_noted = step_intend(step, &steward->record);
        /* After a failed pass the record on disk may be behind the one in memory. */
        if ((steward->step_noted || steward->failed_passes) && steward_save(steward) < 0)
            continue;
        steward->step = TAKE(*step);
        take_step(steward);
        return;
    }
    end_pass(steward, due.count > 0);
}

void steward_wake(struct steward *steward)
{
    steward->again = steward->busy || steward->node->hands_off;
    if (steward->again)
        return;
    steward->busy = true;
    timer_cancel(steward->retry);
    step_clear(&steward->step);
    strings_clear(&steward->tried);
    error_clear(&steward->failure);
    act(steward, &(struct action){.kind = ACTION_INSPECT});
}
