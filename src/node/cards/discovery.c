#include "node/cards/discovery.h"

#include "base/file.h"
#include "base/log.h"
#include "core/card/links.h"
#include "gpu/gpu.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/health.h"
#include "node/cards/restore.h"
#include "node/state/cdi_specs.h"
#include "node/state/hook_files.h"

struct discovery {
    struct node_state *node;
    struct timer *timer;
    bool polling, paused;
    strings warnings; /* already raised, about cards that have never been read */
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
                         .cgroup_limits = card->cgroup_limits,
                         .needs_recovery = card->needs_recovery,
                         .slices = card->slices};

    return card_to_json(&state);
}

static bool differs(const struct card *known, const struct card *fresh)
{
    json_auto_t *left = state_of(known), *right = state_of(fresh);

    return !json_equal(left, right) || (links_any(&fresh->links) && !links_any(&known->links));
}

static void add_card(struct node_state *node, struct card *card)
{
    struct card_record record = {.card = TAKE(*card), .config.excluded = true};

    restore_new_record(node, &record);
    log_info("found gpu-%u: %s, index %u, %s", record.card.number, record.card.product, record.card.index,
             record.card.uuid);

    struct card_state *state = card_add(node, &record);

    state->had_no_record = true;
    state->readings = 1;
    card_report_nvlink(state);
}

/* Discovery's list may be older than what the card's reconciler has just read. So a difference only makes the
 * reconciler read the card itself. */
static void update_card(struct discovery *discovery, struct card *card)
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
            node_warn(discovery->node->env, "CardUnreadable", "%s", warning);
    }
}

/* A card that has fallen off the bus may not even report its UUID. While there is such a card, none counts as
 * gone. */
static bool mark_absent_cards(struct node_state *node, const struct inventory *inventory)
{
    bool changed = false;

    VEC_FOREACH(each, &node->cards) {
        struct card_state *state = *each;
        bool listed = false, unidentified = false;

        VEC_FOREACH(card, &inventory->cards) {
            listed |= streq(card->uuid, state->record.card.uuid);
            unidentified |= !card->uuid;
        }
        changed |= state->gone != (!listed && !unidentified);
        state->gone = !listed && !unidentified;
        if (!listed)
            card_mark_unreadable(state, unidentified ? "it does not answer" : "it is no longer on this node");
    }
    return changed;
}

static bool update_cards(struct discovery *discovery, struct inventory *inventory)
{
    struct node_state *node = discovery->node;
    struct history *history = &node->history;
    size_t known_cards = history->cards.count, cards = node->cards.count;
    bool new_driver = !streq(history->driver_version, inventory->driver_version);

    if (new_driver || node->driver.failure)
        log_info("found driver %s", inventory->driver_version);
    free(TAKE(node->driver.failure));
    replace_string(&history->driver_version, inventory->driver_version);
    history->cuda_version = inventory->cuda_version;

    bool changed = mark_absent_cards(node, inventory),
         lacks_mps = !driver_root_has_mps(node->env->options->root.path);

    changed |= node->driver.lacks_mps != lacks_mps;
    node->driver.lacks_mps = lacks_mps;
    VEC_FOREACH(card, &inventory->cards)
        update_card(discovery, card);
    changed |= hook_files_update(node);
    if (new_driver || history->cards.count != known_cards)
        node_save_history(node);
    return changed || new_driver || node->cards.count != cards;
}

static bool note_driver_failure(struct node_state *node, const struct error *failure)
{
    if (streq(node->driver.failure, failure->message))
        return false;
    replace_string(&node->driver.failure, failure->message);
    node_warn(node->env, "NoDriver", "no card is offered until the driver works: %s", failure->message);
    VEC_FOREACH(state, &node->cards)
        card_mark_unreadable(*state, failure->message);
    return true;
}

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct discovery *discovery = context;
    struct node_state *node = discovery->node;
    ERROR(incomplete);

    /* A card that no container could use is not worth offering. */
    if (!failure && inventory->cards.count &&
        cdi_specs_find_driver_files(node->specs, inventory->driver_version, &incomplete) < 0)
        failure = &incomplete;

    bool changed = failure ? note_driver_failure(node, failure) : update_cards(discovery, inventory);

    cdi_specs_refresh(node->specs);
    discovery->polling = false;
    if (health_check(node) || changed || !node->driver.discovered || discovery->paused)
        trigger_now(node->env->reconcile);
    node->driver.discovered = true;
    timer_set(discovery->timer, node->env->options->poll_ms);
}

static void poll_driver(void *context)
{
    struct discovery *discovery = context;

    if (discovery->paused || discovery->polling)
        return;
    discovery->polling = true;
    gpu_discover(discovery->node->env->gpu, on_discovered, discovery);
}

struct discovery *discovery_new(struct node_state *node)
{
    struct discovery *discovery =
        NEW(struct discovery, .node = node, .paused = node->driver.closed_for_detach || node->cards.count);

    discovery->timer = timer_new(node->env->loop, poll_driver, discovery);
    poll_driver(discovery);
    return discovery;
}

void discovery_begin(struct discovery *discovery, bool drained)
{
    if (discovery->paused && drained)
        discovery->node->driver.discovered = true;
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
        idle &= !(*state)->reconciler->busy;
        if (paused && (*state)->drained && !(*state)->reconciler->again)
            timer_cancel((*state)->reconciler->retry);
    }
    if (paused && idle)
        gpu_release(discovery->node->env->gpu);
}
