#include "node/cards/config_rollout.h"

#include "base/log.h"
#include "node/state/offer_status.h"

#define RETRY_FIRST_MS 20000
#define RETRY_MAX_MS 600000

static void adapt(const struct card_state *state, struct card_config *config, strings *notes)
{
    struct card_constraints constraints = {.overlap = state->node->publish.overlap,
                                           .lacks_mps = state->node->driver.lacks_mps,
                                           .reset_refused = card_reset_status(state) == RESET_REFUSED};
    struct card others = state->record.card;

    others.slices = (__typeof__(others.slices)){0};
    VEC_FOREACH(slice, &state->record.card.slices) {
        struct place place = place_of_slice(slice);

        if (!record_owns(&state->record, &place))
            VEC_PUSH(&others.slices, *slice);
    }
    card_config_adapt(config, &others, &constraints, notes);
    VEC_FREE(&others.slices);
}

/* Taking allowReset out of the rule and putting it back is how the admin asks for another try. */
static void forget_refusal(struct card_state *state)
{
    struct card_history *history = card_state_history(state);

    if (history->reset == RESET_REFUSED) {
        history->reset = RESET_UNTRIED;
        node_save_history(state->node);
    }
}

static void drop_fallback(struct rollout *rollout)
{
    if (rollout->fallback)
        card_config_clear(rollout->fallback);
    free(TAKE(rollout->fallback));
}

bool rollout_has_failed(const struct card_state *state)
{
    return state->rollout.fallback && now_ms() < state->rollout.retry_at;
}

void rollout_set_wanted(struct card_state *state, struct card_config *config, const char *layout)
{
    struct rollout *rollout = &state->rollout;
    strings notes = {0};

    if (!config->allow_reset && !config->excluded)
        forget_refusal(state);
    card_expire_mode_block(state);

    enum layout asked = config->layout;

    adapt(state, config, &notes);
    VEC_FOREACH(note, &notes)
        if (!strings_contain(&rollout->notes, *note))
            log_warning("gpu-%u: %s", state->record.card.number, *note);
    strings_clear(&rollout->notes);
    rollout->notes = notes;

    if (!streq(rollout->layout, layout))
        rollout->retry_at = rollout->attempts = 0;
    replace_string(&rollout->layout, layout);
    rollout->narrowed = layout && (config->layout != asked || config->through_slice);
    if (!layout)
        drop_fallback(rollout);
    if (rollout_has_failed(state)) {
        card_config_clear(config);
        *config = card_config_copy(rollout->fallback);
        trigger_within(state->node->env->reconcile, rollout->retry_at - now_ms());
    }
    card_config_clear(&rollout->wanted);
    rollout->wanted = TAKE(*config);
    rollout->decided = true;
}

/* The config that would bring the card back to what it is now. */
static struct card_config config_to_restore(const struct card_record *record)
{
    if (!record->config.excluded && (record->config.layout == LAYOUT_FIXED || !record->card.slices.count))
        return card_config_copy(&record->config);

    struct card_config config = {.resource_name = xstrdup(RESOURCE_GPU)};

    card_config_adapt(&config, &record->card, &(struct card_constraints){0}, NULL);
    if (config.layout == LAYOUT_KEPT)
        config.layout = LAYOUT_FIXED;
    return config;
}

static void apply_wanted(struct card_state *state)
{
    struct rollout *rollout = &state->rollout;

    if (rollout->layout && !rollout->fallback) {
        struct card_config fallback = config_to_restore(&state->record);

        rollout->fallback = xmemdup(&fallback, sizeof(fallback));
    }
    card_config_clear(&state->record.config);
    state->record.config = card_config_copy(&rollout->wanted);
    rollout->closed_at = 0;
    rollout->quiet_since = 0;
    state->failed_passes = 0;
    card_save(state);

    free(TAKE(state->offers_inputs));
    offer_status_update(state);
    log_info("gpu-%u now makes %zu offers", state->record.card.number, state->offers.list.count);
    if (!state->gone)
        card_reconcile(state);
}

static void roll_back_if_stuck(struct card_state *state)
{
    struct rollout *rollout = &state->rollout;

    if (!rollout->fallback || rollout_has_failed(state) || state->reconciler->busy)
        return;
    if (!state->failed_passes) {
        drop_fallback(rollout);
        rollout->attempts = 0;
    } else if (card_is_stuck(state) && state->reconciler->failure.message) {
        node_warn(state->node->env, "MigConfigFailed", "the earlier layout is being put back: %s",
                  state->reconciler->failure.message);
        rollout->retry_at = now_ms() + backoff_ms(++rollout->attempts, RETRY_FIRST_MS, RETRY_MAX_MS);
        trigger_now(state->node->env->reconcile);
    }
}

void rollout_advance(struct card_state *state)
{
    struct rollout *rollout = &state->rollout;
    struct card_config *config = &state->record.config;
    bool offers_change = false, held = grant_table_is_incomplete(&state->node->grants);

    /* These two settings change no offer, so they apply at once. */
    if (rollout->decided && (config->allow_reset != rollout->wanted.allow_reset ||
                             (config->layout == rollout->wanted.layout &&
                              config->clear_slices != rollout->wanted.clear_slices))) {
        config->allow_reset = rollout->wanted.allow_reset;
        config->clear_slices = config->layout == rollout->wanted.layout && rollout->wanted.clear_slices;
        card_reconcile(state);
    }
    if (!card_config_is_changing(state)) {
        rollout->closed_at = 0;
        rollout->quiet_since = 0;
        roll_back_if_stuck(state);
        return;
    }

    VEC_FOREACH(offer, &state->offers.list)
        if (!offer_survives_rollout(state, offer)) {
            offers_change = true;
            held |= offer->held;
            /* It may have stayed open under the config that was wanted before. */
            if (!offer->closed)
                rollout->closed_at = node_await_publication(state->node);
        }
    if (!rollout->closed_at)
        rollout->closed_at = node_await_publication(state->node);

    if (held || state->node->publish.published < rollout->closed_at)
        rollout->quiet_since = 0;
    else if (!rollout->quiet_since)
        rollout->quiet_since = now_ms();

    if (!offers_change || (rollout->quiet_since && now_ms() - rollout->quiet_since >= SETTLE_MS))
        apply_wanted(state);
    else if (rollout->quiet_since)
        trigger_within(state->node->env->reconcile, rollout->quiet_since + SETTLE_MS - now_ms());
}

bool rollout_is_done(const struct card_state *state)
{
    return state->rollout.decided && !state->rollout.closed_at && !state->failed_passes &&
           !state->rollout.fallback;
}
