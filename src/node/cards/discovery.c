#include "node/cards/discovery.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/gpu.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/health.h"
#include "node/cards/restore.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/store.h"

struct discovery {
    struct node *node;
    struct timer *timer;
    bool polling, paused;
    strings warnings; /* about cards that have never been read, each made once */
};

/* What may change while a card stays the same card. */
static json_t *state_of(const struct card *card)
{
    struct card state = {.index = card->index,
                         .clique = card->clique,
                         .nvlink = card->nvlink,
                         .minor = card->minor,
                         .mig = card->mig,
                         .mig_pending = card->mig_pending,
                         .exclusive = card->exclusive,
                         .needs_recovery = card->needs_recovery,
                         .slices = card->slices};

    return card_to_json(&state);
}

static bool differs(const struct card *a, const struct card *b)
{
    json_auto_t *left = state_of(a), *right = state_of(b);

    return !json_equal(left, right);
}

static void add_card(struct node *node, struct card *card)
{
    struct card_record record = {.card = TAKE(*card), .config.excluded = true};
    const struct card_history *history = history_of(&node->history, &record.card);

    record.card.number = history->number;
    record.made_mig = history->reset == RESET_WORKS && record.card.mig == MIG_ON;
    log_info("found gpu-%u: %s, index %u, %s", record.card.number, record.card.product, record.card.index,
             record.card.uuid);
    VEC_FOREACH(grant, &node->grants)
        restore_record(&record, *grant);

    struct card_state *state = card_reconciler_add(node, &record);

    state->readings = 1;
    card_report_nvlink(state);
}

/* This list may be older than what a steward has just read, so it only ever makes one look for itself. */
static void take_card(struct discovery *discovery, struct card *card)
{
    struct card_state *state = node_find_card(discovery->node, card->uuid);

    if (state && card->failure) {
        card_mark_unreadable(state, card->failure);
    } else if (state) {
        if (!state->readings || state->record.card.failure || differs(&state->record.card, card))
            card_reconcile(state);
    } else if (!card->failure && is_plain_name(card->uuid)) {
        add_card(discovery->node, card);
    } else {
        CLEANUP_FREE char *warning = xasprintf("the card at index %u is not offered: %s", card->index,
                                               card->failure ? card->failure : "it has no proper UUID");

        if (strings_add_once(&discovery->warnings, warning))
            node_warn(discovery->node, "CardUnreadable", "%s", warning);
    }
}

/* A lost card may not even give its UUID, and is then still there for all that is known. */
static bool find_absent(struct node *node, const struct inventory *inventory)
{
    bool changed = false;

    VEC_FOREACH(each, &node->cards) {
        struct card_state *state = *each;
        bool listed = false, nameless = false;

        VEC_FOREACH(card, &inventory->cards) {
            listed |= streq(card->uuid, state->record.card.uuid);
            nameless |= !card->uuid;
        }
        changed |= state->gone != (!listed && !nameless);
        state->gone = !listed && !nameless;
        if (!listed)
            card_mark_unreadable(state, nameless ? "it does not answer" : "it is no longer on this node");
    }
    return changed;
}

static bool take_inventory(struct discovery *discovery, struct inventory *inventory)
{
    struct node *node = discovery->node;
    struct history *history = &node->history;
    size_t known_cards = history->cards.count, cards = node->cards.count;
    bool new_driver = !streq(history->driver_version, inventory->driver_version);

    if (new_driver || node->no_driver)
        log_info("found driver %s", inventory->driver_version);
    free(TAKE(node->no_driver));
    replace_string(&history->driver_version, inventory->driver_version);
    history->cuda_version = inventory->cuda_version;

    bool changed = find_absent(node, inventory), lacks_mps = !driver_root_has_mps(node->options->root.path);

    changed |= node->lacks_mps != lacks_mps;
    node->lacks_mps = lacks_mps;
    VEC_FOREACH(card, &inventory->cards)
        take_card(discovery, card);
    if (new_driver || history->cards.count != known_cards)
        node_save_history(node);
    return changed || new_driver || node->cards.count != cards;
}

static bool take_failure(struct node *node, const struct error *failure)
{
    if (streq(node->no_driver, failure->message))
        return false;
    replace_string(&node->no_driver, failure->message);
    node_warn(node, "NoDriver", "no card is offered until the driver works: %s", failure->message);
    VEC_FOREACH(state, &node->cards)
        card_mark_unreadable(*state, failure->message);
    return true;
}

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct discovery *discovery = context;
    struct node *node = discovery->node;
    ERROR(incomplete);

    /* A card that no container could use is not worth offering. */
    if (!failure && inventory->cards.count &&
        cdi_specs_find_driver_files(node->specs, inventory->driver_version, &incomplete) < 0)
        failure = &incomplete;

    bool changed = failure ? take_failure(node, failure) : take_inventory(discovery, inventory);

    cdi_specs_refresh(node->specs);
    discovery->polling = false;
    if (health_check(node) || changed || !node->discovered || discovery->paused)
        review_now(node);
    node->discovered = true;
    timer_set(discovery->timer, node->options->poll_ms);
}

static void poll_driver(void *context)
{
    struct discovery *discovery = context;

    if (discovery->paused || discovery->polling)
        return;
    discovery->polling = true;
    gpu_discover(discovery->node->gpu, on_discovered, discovery);
}

struct discovery *discovery_new(struct node *node)
{
    struct discovery *discovery =
        NEW(struct discovery, .node = node, .paused = node->hands_off || node->cards.count);

    discovery->timer = timer_new(node->loop, poll_driver, discovery);
    poll_driver(discovery);
    return discovery;
}

void discovery_begin(struct discovery *discovery, bool drained)
{
    if (discovery->paused && drained)
        discovery->node->discovered = true;
    else
        discovery_pause(discovery, false);
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery)
        return;
    timer_free(discovery->timer);
    strings_clear(&discovery->warnings);
    free(discovery);
}

void discovery_pause(struct discovery *discovery, bool paused)
{
    bool idle = !discovery->polling;

    if (discovery->paused && !paused)
        timer_set(discovery->timer, 0);
    discovery->paused = paused;
    VEC_FOREACH(state, &discovery->node->cards) {
        idle &= !(*state)->busy;
        if (paused && (*state)->drained && !(*state)->again)
            timer_cancel((*state)->retry);
    }
    if (paused && idle)
        gpu_release(discovery->node->gpu);
}
