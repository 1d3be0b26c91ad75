#include "node/cards/discovery.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/gpu.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/health.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/restore.h"
#include "node/state/store.h"

struct discovery {
    struct node *node;
    struct timer *timer;
    bool looking, paused;
    strings complaints; /* about cards that have never been read, each made once */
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

static void welcome(struct node *node, struct card *card)
{
    struct card_record record = {.card = TAKE(*card), .config.excluded = true};
    const struct card_history *history = history_of(&node->history, &record.card);

    record.card.number = history->number;
    record.made_mig = history->reset == RESET_WORKS && record.card.mig == MIG_ON;
    log_info("found gpu-%u: %s, index %u, %s", record.card.number, record.card.product, record.card.index,
             record.card.uuid);
    VEC_FOREACH(grant, &node->grants)
        restore_record(&record, *grant);

    struct steward *steward = steward_add(node, &record);

    steward->readings = 1;
    steward_report_nvlink(steward);
}

/* This list may be older than what a steward has just read, so it only ever makes one look for itself. */
static void take_card(struct discovery *discovery, struct card *card)
{
    struct steward *steward = node_steward(discovery->node, card->uuid);

    if (steward && card->failure) {
        steward_set_failure(steward, card->failure);
    } else if (steward) {
        if (!steward->readings || steward->record.card.failure || differs(&steward->record.card, card))
            steward_wake(steward);
    } else if (!card->failure && is_plain_name(card->uuid)) {
        welcome(discovery->node, card);
    } else {
        CLEANUP_FREE char *complaint = xasprintf("the card at index %u is not offered: %s", card->index,
                                                 card->failure ? card->failure : "it has no proper UUID");

        if (strings_add_once(&discovery->complaints, complaint))
            node_warn(discovery->node, "CardUnreadable", "%s", complaint);
    }
}

/* A lost card may not even give its UUID, and is then still there for all that is known. */
static bool find_absent(struct node *node, const struct inventory *inventory)
{
    bool changed = false;

    VEC_FOREACH(each, &node->stewards) {
        struct steward *steward = *each;
        bool listed = false, nameless = false;

        VEC_FOREACH(card, &inventory->cards) {
            listed |= streq(card->uuid, steward->record.card.uuid);
            nameless |= !card->uuid;
        }
        changed |= steward->gone != (!listed && !nameless);
        steward->gone = !listed && !nameless;
        if (!listed)
            steward_set_failure(steward, nameless ? "it does not answer" : "it is no longer on this node");
    }
    return changed;
}

static bool take_inventory(struct discovery *discovery, struct inventory *inventory)
{
    struct node *node = discovery->node;
    struct history *history = &node->history;
    size_t known_cards = history->cards.count, stewards = node->stewards.count;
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
        store_history(node);
    return changed || new_driver || node->stewards.count != stewards;
}

static bool take_failure(struct node *node, const struct error *failure)
{
    if (streq(node->no_driver, failure->message))
        return false;
    replace_string(&node->no_driver, failure->message);
    node_warn(node, "NoDriver", "no card is offered until the driver works: %s", failure->message);
    VEC_FOREACH(steward, &node->stewards)
        steward_set_failure(*steward, failure->message);
    return true;
}

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct discovery *discovery = context;
    struct node *node = discovery->node;
    ERROR(incomplete);

    /* A card that no container could use is not worth offering. */
    if (!failure && inventory->cards.count &&
        specs_find_files(node->specs, inventory->driver_version, &incomplete) < 0)
        failure = &incomplete;

    bool changed = failure ? take_failure(node, failure) : take_inventory(discovery, inventory);

    specs_refresh(node->specs);
    discovery->looking = false;
    if (health_check(node) || changed || !node->discovered || discovery->paused)
        review_now(node);
    node->discovered = true;
    timer_set(discovery->timer, node->options->poll_ms);
}

static void look(void *context)
{
    struct discovery *discovery = context;

    if (discovery->paused || discovery->looking)
        return;
    discovery->looking = true;
    gpu_discover(discovery->node->gpu, on_discovered, discovery);
}

struct discovery *discovery_new(struct node *node)
{
    struct discovery *discovery =
        NEW(struct discovery, .node = node, .paused = node->hands_off || node->stewards.count);

    discovery->timer = timer_new(node->loop, look, discovery);
    look(discovery);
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
    strings_clear(&discovery->complaints);
    free(discovery);
}

void discovery_pause(struct discovery *discovery, bool paused)
{
    bool idle = !discovery->looking;

    if (discovery->paused && !paused)
        timer_set(discovery->timer, 0);
    discovery->paused = paused;
    VEC_FOREACH(steward, &discovery->node->stewards) {
        idle &= !(*steward)->busy;
        if (paused && (*steward)->drained && !(*steward)->again)
            timer_cancel((*steward)->retry);
    }
    if (paused && idle)
        gpu_release(discovery->node->gpu);
}
