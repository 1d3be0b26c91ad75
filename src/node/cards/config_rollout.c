#include "node/cards/config_rollout.h"

#include "base/log.h"
#include "node/reconcile.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#define RETRY_FIRST_MS 20000
#define RETRY_MAX_MS 600000

static void adapt(const struct steward *steward, struct card_config *config, strings *notes)
{
    struct card_constraints constraints = {.overlap = steward->node->front->overlap,
                                           .lacks_mps = steward->node->lacks_mps,
                                           .reset_refused = steward_reset(steward) == RESET_REFUSED};
    struct card others = steward->record.card;

    others.slices = (__typeof__(others.slices)){0};
    VEC_FOREACH(slice, &steward->record.card.slices) {
        struct place place = place_of_slice(slice);

        if (!record_owns(&steward->record, &place))
            VEC_PUSH(&others.slices, *slice);
    }
    card_config_adapt(config, &others, &constraints, notes);
    VEC_FREE(&others.slices);
}

/* Taking allowReset out of the rule and putting it back is how the admin asks for another try. */
static void forget_refusal(struct steward *steward)
{
    struct card_history *history = steward_history(steward);

    if (history->reset == RESET_REFUSED) {
        history->reset = RESET_UNTRIED;
        store_history(steward->node);
    }
}

static void drop_fallback(struct change *change)
{
    if (change->fallback)
        card_config_clear(change->fallback);
    free(TAKE(change->fallback));
}

bool change_has_failed(const struct steward *steward)
{
    return steward->change.fallback && now_ms() < steward->change.retry_at;
}

void change_want(struct steward *steward, struct card_config *config, const char *layout)
{
    struct change *change = &steward->change;
    strings notes = {0};

    if (!config->allow_reset && !config->excluded)
        forget_refusal(steward);
    steward_reconsider_mode(steward);

    enum layout asked = config->layout;

    adapt(steward, config, &notes);
    VEC_FOREACH(note, &notes)
        if (!strings_contain(&change->notes, *note))
            log_warning("gpu-%u: %s", steward->record.card.number, *note);
    strings_clear(&change->notes);
    change->notes = notes;

    if (!streq(change->layout, layout))
        change->retry_at = change->attempts = 0;
    replace_string(&change->layout, layout);
    change->narrowed = layout && (config->layout != asked || config->through_slice);
    if (!layout)
        drop_fallback(change);
    if (change_has_failed(steward)) {
        card_config_clear(config);
        *config = card_config_copy(change->fallback);
        review_within(steward->node, change->retry_at - now_ms());
    }
    card_config_clear(&change->wanted);
    change->wanted = TAKE(*config);
    change->decided = true;
}

/* The plan that would bring the card back to what it is now. */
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

static void adopt(struct steward *steward)
{
    struct change *change = &steward->change;

    if (change->layout && !change->fallback) {
        struct card_config fallback = config_to_restore(&steward->record);

        change->fallback = xmemdup(&fallback, sizeof(fallback));
    }
    card_config_clear(&steward->record.config);
    steward->record.config = card_config_copy(&change->wanted);
    change->closed_at = 0;
    change->quiet_since = 0;
    steward->failed_passes = 0;
    steward_save(steward);

    free(TAKE(steward->offers_basis));
    closures_update(steward);
    log_info("gpu-%u now makes %zu offers", steward->record.card.number, steward->offers.list.count);
    if (!steward->gone)
        steward_wake(steward);
}

static void undo_if_stuck(struct steward *steward)
{
    struct change *change = &steward->change;

    if (!change->fallback || change_has_failed(steward) || steward->busy)
        return;
    if (!steward->failed_passes) {
        drop_fallback(change);
        change->attempts = 0;
    } else if (steward_is_stuck(steward) && steward->failure.message) {
        node_warn(steward->node, "MigConfigFailed", "the earlier layout is being put back: %s",
                  steward->failure.message);
        change->retry_at = now_ms() + backoff_ms(++change->attempts, RETRY_FIRST_MS, RETRY_MAX_MS);
        review_now(steward->node);
    }
}

void change_advance(struct steward *steward)
{
    struct change *change = &steward->change;
    struct card_config *config = &steward->record.config;
    bool in_the_way = false, held = steward->node->lost_grants.count > 0;

    /* Neither changes an offer. */
    if (change->decided &&
        (config->allow_reset != change->wanted.allow_reset ||
         (config->layout == change->wanted.layout && config->clear_slices != change->wanted.clear_slices))) {
        config->allow_reset = change->wanted.allow_reset;
        config->clear_slices = config->layout == change->wanted.layout && change->wanted.clear_slices;
        steward_wake(steward);
    }
    if (!steward_is_changing(steward)) {
        change->closed_at = 0;
        change->quiet_since = 0;
        undo_if_stuck(steward);
        return;
    }

    VEC_FOREACH(offer, &steward->offers.list)
        if (!offer_outlasts_change(steward, offer, true)) {
            in_the_way = true;
            held |= offer->held;
            /* It may have outlasted the plan that was wanted before. */
            if (!offer->closed)
                change->closed_at = steward->node->revision;
        }
    if (!change->closed_at)
        change->closed_at = steward->node->revision;

    if (held || steward->node->published < change->closed_at)
        change->quiet_since = 0;
    else if (!change->quiet_since)
        change->quiet_since = now_ms();

    if (!in_the_way || (change->quiet_since && now_ms() - change->quiet_since >= SETTLE_MS))
        adopt(steward);
    else if (change->quiet_since)
        review_within(steward->node, change->quiet_since + SETTLE_MS - now_ms());
}

bool change_is_done(const struct steward *steward)
{
    return steward->change.decided && !steward->change.closed_at && !steward->failed_passes &&
           !steward->change.fallback;
}
