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
    struct draining draining;
};

static int compare_indexes(const void *left, const void *right)
{
    const struct steward *a = *(struct steward *const *)left, *b = *(struct steward *const *)right;

    return a->record.card.index != b->record.card.index
               ? COMPARE(a->record.card.index, b->record.card.index)
               : COMPARE(a->record.card.number, b->record.card.number);
}

static void dismiss_gone(struct node *node)
{
    ERROR(err);

    for (size_t i = node->stewards.count; i-- > 0;) {
        struct steward *steward = node->stewards.items[i];

        if (!steward->gone || !steward->record.config.excluded || steward->busy || steward_has_work(steward))
            continue;
        if (store_remove(node->store, SHELF_CARDS, steward->record.card.uuid, &err) < 0)
            log_error("%s", err.message);
        steward_free(steward);
        VEC_REMOVE(&node->stewards, &node->stewards.items[i]);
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
static bool waits_for_label(const struct steward *steward)
{
    return steward->change.decided ? steward->change.layout != NULL : !steward->record.config.excluded;
}

/* Sets each card's wanted plan, and gives the labels unless the policy decides nothing. */
static enum policy_outcome decide(struct node *node, json_t **labels)
{
    struct inventory inventory = {.driver_version = node->history.driver_version,
                                  .cuda_version = node->history.cuda_version};
    const char *layout = node_object_label(node->object, MIG_CONFIG_LABEL);
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    card_configs wanted = {0};

    VEC_FOREACH(steward, &node->stewards)
        if ((*steward)->gone)
            change_want(*steward, &(struct card_config){.excluded = true}, NULL);
        else if (!node_fabric_has(*steward))
            VEC_PUSH(&inventory.cards, card_for_policy(&(*steward)->record));

    enum policy_outcome outcome = policy_source_decide(node->policy, &inventory, &decisions);

    for (size_t i = 0; outcome != POLICY_INVALID && i < inventory.cards.count; i++) {
        struct steward *steward = node_steward(node, inventory.cards.items[i].uuid);

        if (outcome == POLICY_APPLIED || !waits_for_label(steward))
            change_want(steward, &decisions.card_configs.items[i],
                        decisions.by_mig_config.items[i] ? layout : NULL);
        VEC_PUSH(&wanted, steward->change.decided ? steward->change.wanted : steward->record.config);
    }
    if (outcome != POLICY_INVALID) {
        *labels = labels_make(&inventory, &wanted, node->review->machine);
        specs_set_gpudirect(node->specs, decisions.gpudirect);
    }
    VEC_FREE(&wanted);
    VEC_FREE(&inventory.cards);
    return outcome;
}

static const char *mig_state(const struct node *node)
{
    bool done = true;

    VEC_FOREACH(steward, &node->stewards) {
        if (change_has_failed(*steward) || (*steward)->change.narrowed)
            return "failed";
        done &= !(*steward)->change.layout || change_is_done(*steward);
    }
    return done ? "success" : "pending";
}

/* Whether the cluster has all the offers that this node will make. */
static bool has_started(struct node *node)
{
    struct review *review = node->review;
    bool complete = node->stewards.count > 0 || node_fabric_is_reached(node);

    VEC_FOREACH(steward, &node->stewards)
        complete &= (*steward)->passes > 0 && !steward_waits_for_nvlink(*steward) &&
                    (change_is_done(*steward) || change_has_failed(*steward) || steward_is_stuck(*steward));
    if (complete && !review->started_at)
        review->started_at = node->revision;
    return review->started_at && node->published >= review->started_at;
}

static void report(struct node *node, enum policy_outcome outcome, json_t *labels)
{
    const char *layout = node_object_label(node->object, MIG_CONFIG_LABEL);
    CLEANUP_FREE char *fabric = node_fabric_report(node);
    CLEANUP_FREE char *drain_state = draining_advance(&node->review->draining, node);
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
        discovery_begin(node->discovery, draining_is_answered(node));
    if (!node->discovered || !node->front->ready)
        return;
    node->revision++;
    dismiss_gone(node);
    VEC_SORT(&node->stewards, compare_indexes);
    node_fabric_decide(node);
    draining_begin(&node->review->draining, node);

    json_auto_t *labels = NULL;
    enum policy_outcome outcome = node->no_driver ? POLICY_INVALID : decide(node, &labels);

    VEC_FOREACH(steward, &node->stewards) {
        change_advance(*steward);
        closures_update(*steward);
    }
    preparations_advance(node);
    mps_watchdog_update(node->mps_watchdog);
    specs_refresh(node->specs);
    report(node, outcome, labels);
    node->front->publish(node->front);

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
    free(review->draining.order);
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
    bool news = before < node->review->draining.ordered_at || before < node->review->started_at;

    if (!before)
        log_info("the cluster has this node's offers");
    node->published = revision;
    VEC_FOREACH(steward, &node->stewards)
        news |= before < (*steward)->change.closed_at;
    if (news)
        review_now(node);
}
