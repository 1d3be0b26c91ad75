#include "node/reconcile.h"

#include "base/file.h"
#include "base/log.h"
#include "core/policy/labels.h"
#include "node/cards/config_rollout.h"
#include "node/cards/discovery.h"
#include "node/cards/mps_watchdog.h"
#include "node/cards/prepare.h"
#include "node/control/drain.h"
#include "node/control/fabric.h"
#include "node/control/node_object.h"
#include "node/control/policy_source.h"
#include "node/state/cdi_specs.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#include <malloc.h>
#include <sys/param.h>

/* A burst has ended after so long a pause, or counts as ended when it has lasted so long. */
#define PAUSE_MS 100
#define BURST_MAX_MS 1000

struct review {
    struct timer *timer, *after_burst;
    int64_t burst_began; /* or 0 */
    char *machine;
    unsigned started_at; /* the first review at which every card was as its plan says, or 0 */
    struct drain drain;
};

static int compare_indexes(const void *left, const void *right)
{
    const struct card_state *a = *(struct card_state *const *)left, *b = *(struct card_state *const *)right;

    return a->record.card.index != b->record.card.index
               ? COMPARE(a->record.card.index, b->record.card.index)
               : COMPARE(a->record.card.number, b->record.card.number);
}

static void remove_gone_cards(struct node *node)
{
    ERROR(err);

    for (size_t i = node->cards.count; i-- > 0;) {
        struct card_state *state = node->cards.items[i];

        if (!state->gone || !state->record.config.excluded || state->busy || card_has_grants(state))
            continue;
        if (store_remove(node->store, STORE_CARDS, state->record.card.uuid, &err) < 0)
            log_error("%s", err.message);
        card_reconciler_remove(state);
        VEC_REMOVE(&node->cards, &node->cards.items[i]);
    }
}

/* The card as the policy is to see it, sharing the record's memory. One that cannot be read counts as it was
 * last seen, so that a fault changes neither its plan nor the labels. What was done to it for pods is no
 * layout to keep. */
static struct card card_for_policy(const struct card_record *record)
{
    struct card card = record->card;
    bool all_for_pods = record->config.layout == LAYOUT_ON_DEMAND && record->cuts.count == card.slices.count;

    card.failure = NULL;
    if (all_for_pods)
        card.slices.count = 0;
    if (record->made_mig && !card.slices.count && record->config.layout != LAYOUT_KEPT)
        card.mig = card.mig_pending = MIG_OFF;
    return card;
}

/* While the label's layout cannot be met, a card that may be in an earlier label's stays as it is. */
static bool waits_for_label(const struct card_state *state)
{
    return state->rollout.decided ? state->rollout.layout != NULL : !state->record.config.excluded;
}

/* Sets each card's wanted plan, and gives the labels unless the policy decides nothing. */
static enum policy_outcome decide(struct node *node, json_t **labels)
{
    struct inventory inventory = {.driver_version = node->history.driver_version,
                                  .cuda_version = node->history.cuda_version};
    const char *layout = node_object_label(node->object, MIG_CONFIG_LABEL);
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    card_configs wanted = {0};

    VEC_FOREACH(state, &node->cards)
        if ((*state)->gone)
            rollout_set_wanted(*state, &(struct card_config){.excluded = true}, NULL);
        else if (!node_fabric_manages(*state))
            VEC_PUSH(&inventory.cards, card_for_policy(&(*state)->record));

    enum policy_outcome outcome = policy_source_decide(node->policy, &inventory, &decisions);

    for (size_t i = 0; outcome != POLICY_INVALID && i < inventory.cards.count; i++) {
        struct card_state *state = node_find_card(node, inventory.cards.items[i].uuid);

        if (outcome == POLICY_APPLIED || !waits_for_label(state))
            rollout_set_wanted(state, &decisions.card_configs.items[i],
                               decisions.by_mig_config.items[i] ? layout : NULL);
        VEC_PUSH(&wanted, state->rollout.decided ? state->rollout.wanted : state->record.config);
    }
    if (outcome != POLICY_INVALID) {
        *labels = labels_make(&inventory, &wanted, node->review->machine);
        cdi_specs_set_gpudirect(node->specs, decisions.gpudirect);
    }
    VEC_FREE(&wanted);
    VEC_FREE(&inventory.cards);
    return outcome;
}

static const char *mig_state(const struct node *node)
{
    bool done = true;

    VEC_FOREACH(state, &node->cards) {
        if (rollout_has_failed(*state) || (*state)->rollout.narrowed)
            return "failed";
        done &= !(*state)->rollout.layout || rollout_is_done(*state);
    }
    return done ? "success" : "pending";
}

/* Whether the cluster has all the offers that this node will make. */
static bool has_started(struct node *node)
{
    struct review *review = node->review;
    bool complete = node->cards.count > 0 || node_fabric_has_orders(node);

    VEC_FOREACH(state, &node->cards)
        complete &= (*state)->passes > 0 && !card_waits_for_nvlink(*state) &&
                    (rollout_is_done(*state) || rollout_has_failed(*state) || card_is_stuck(*state));
    if (complete && !review->started_at)
        review->started_at = node->revision;
    return review->started_at && node->published >= review->started_at;
}

static void report(struct node *node, enum policy_outcome outcome, json_t *labels)
{
    const char *layout = node_object_label(node->object, MIG_CONFIG_LABEL);
    CLEANUP_FREE char *fabric = node_fabric_report(node);
    CLEANUP_FREE char *drain_state = drain_advance(&node->review->drain, node);
    struct node_report report = {
        .labels = labels, .drain_state = drain_state, .fabric = fabric, .started = has_started(node)};

    if (layout && *layout)
        report.mig_state = node->no_driver             ? "pending"
                           : outcome == POLICY_APPLIED ? mig_state(node)
                                                       : "failed";
    node_object_report(node->object, &report);
}

static void run(void *context)
{
    struct node *node = context;

    node->review->burst_began = 0;
    timer_cancel(node->review->after_burst);
    node_fabric_resume(node);
    if (!node_object_uid(node->object))
        return;
    if (!node->discovered && !node->hands_off)
        discovery_begin(node->discovery, drain_is_reported_done(node));
    if (!node->discovered || !node->api->ready)
        return;
    node->revision++;
    remove_gone_cards(node);
    VEC_SORT(&node->cards, compare_indexes);
    node_fabric_decide(node);
    drain_mark_cards(&node->review->drain, node);

    json_auto_t *labels = NULL;
    enum policy_outcome outcome = node->no_driver ? POLICY_INVALID : decide(node, &labels);

    VEC_FOREACH(state, &node->cards) {
        rollout_advance(*state);
        offer_status_update(*state);
    }
    preparer_advance(node);
    mps_watchdog_update(node->mps_watchdog);
    cdi_specs_refresh(node->specs);
    report(node, outcome, labels);
    node->api->publish(node->api);

    /* The offers, as JSON, were megabytes for a moment. */
    malloc_trim(0);
}

struct review *review_new(struct node *node)
{
    CLEANUP_FREE char *path = root_system_file(node->options->root.path, "sys/class/dmi/id/product_name");

    return NEW(struct review, .timer = timer_new(node->loop, run, node),
               .after_burst = timer_new(node->loop, run, node), .machine = file_first_line(path));
}

void review_free(struct review *review)
{
    if (!review)
        return;
    timer_free(review->timer);
    timer_free(review->after_burst);
    free(review->machine);
    free(review->drain.order);
    free(review);
}

void review_within(struct node *node, int64_t ms)
{
    timer_set_by(node->review->timer, ms);
}

void review_now(struct node *node)
{
    review_within(node, 0);
}

void review_soon(struct node *node)
{
    struct review *review = node->review;

    if (!review->burst_began)
        review->burst_began = now_ms();
    timer_set(review->after_burst, MIN(PAUSE_MS, review->burst_began + BURST_MAX_MS - now_ms()));
}

void review_published(struct node *node, unsigned revision)
{
    unsigned before = node->published;
    bool news = before < node->review->drain.ordered_at || before < node->review->started_at;

    if (!before)
        log_info("the cluster has this node's offers");
    node->published = revision;
    VEC_FOREACH(state, &node->cards)
        news |= before < (*state)->rollout.closed_at;
    if (news)
        review_now(node);
}
