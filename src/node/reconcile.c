#include "node/reconcile.h"

#include "base/file.h"
#include "base/log.h"
#include "core/policy/labels.h"
#include "node/cards/config_rollout.h"
#include "node/cards/restore.h"
#include "node/control/reservation.h"
#include "node/control/uninstall.h"
#include "node/state/cdi_specs.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#include <malloc.h>

static int compare_indexes(const void *left, const void *right)
{
    const struct card_state *a = *(struct card_state *const *)left, *b = *(struct card_state *const *)right;

    return a->record.card.index != b->record.card.index
               ? COMPARE(a->record.card.index, b->record.card.index)
               : COMPARE(a->record.card.number, b->record.card.number);
}

static void remove_gone_cards(struct node_state *node)
{
    ERROR(err);

    for (size_t i = node->cards.count; i-- > 0;) {
        struct card_state *state = node->cards.items[i];

        if (!state->gone || !state->record.config.excluded || state->reconciler->busy ||
            card_has_grants(state))
            continue;
        if (store_remove(node->env->store, STORE_CARDS, state->record.card.uuid, &err) < 0)
            log_error("%s", err.message);
        card_remove(state);
    }
}

/* The card as the policy should see it; the result shares the record's memory. A card that cannot be read
 * counts as it was last seen, so that a fault changes neither its config nor the labels. Slices and a MIG
 * mode that gpucarve set up for pods are hidden, or the policy would take them for a layout to keep. */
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

/* While the layout that the MIG config label names is invalid, a card that may have an earlier label's layout
 * keeps it. */
static bool waits_for_label(const struct card_state *state)
{
    return state->rollout.decided ? state->rollout.layout != NULL : !state->record.config.excluded;
}

/* The cards that the policy decides on. Free only the vector, since they share the records' memory. */
static struct inventory inventory_for_policy(const struct node_reconciler *reconciler)
{
    const struct node_state *node = reconciler->node;
    struct inventory inventory = {.driver_version = node->history.driver_version,
                                  .cuda_version = node->history.cuda_version};

    VEC_FOREACH(state, &node->cards)
        if (!(*state)->gone && !node_fabric_manages(reconciler->fabric, *state))
            VEC_PUSH(&inventory.cards, card_for_policy(&(*state)->record));
    return inventory;
}

/* Each card's allowReset by its UUID. It is all that an uninstall takes from the policy. */
static json_t *decide_resets(const struct node_reconciler *reconciler)
{
    struct inventory inventory = inventory_for_policy(reconciler);
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    json_t *allowed = json_object();
    enum policy_outcome outcome =
        policy_source_decide(reconciler->policy, &inventory, reconciler->node->publish.overlap, &decisions);

    for (size_t i = 0; outcome != POLICY_INVALID && i < inventory.cards.count; i++)
        json_object_set_new(allowed, inventory.cards.items[i].uuid,
                            json_boolean(decisions.card_configs.items[i].allow_reset));
    VEC_FREE(&inventory.cards);
    return allowed;
}

/* Sets each card's wanted config. Also makes the node's labels, unless there is no valid policy. */
static enum policy_outcome decide(const struct node_reconciler *reconciler, json_t **labels)
{
    struct node_state *node = reconciler->node;
    struct inventory inventory = inventory_for_policy(reconciler);
    const char *layout = node_object_label(reconciler->object, MIG_CONFIG_LABEL);
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    card_configs wanted = {0};

    VEC_FOREACH(state, &node->cards)
        if ((*state)->gone)
            rollout_set_wanted(*state, &(struct card_config){.excluded = true}, NULL);

    enum policy_outcome outcome =
        policy_source_decide(reconciler->policy, &inventory, node->publish.overlap, &decisions);

    for (size_t i = 0; outcome != POLICY_INVALID && i < inventory.cards.count; i++) {
        struct card_state *state = node_find_card(node, inventory.cards.items[i].uuid);

        if (outcome == POLICY_APPLIED || !waits_for_label(state))
            rollout_set_wanted(state, &decisions.card_configs.items[i],
                               decisions.by_mig_config.items[i] ? layout : NULL);
        VEC_PUSH(&wanted, state->rollout.decided ? state->rollout.wanted : state->record.config);
    }
    if (outcome != POLICY_INVALID) {
        *labels = labels_make(&inventory, &wanted, reconciler->machine);
        cdi_specs_set_gpudirect(node->specs, decisions.gpudirect);
    }
    VEC_FREE(&wanted);
    VEC_FREE(&inventory.cards);
    return outcome;
}

static const char *mig_state(const struct node_state *node)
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
static bool has_started(struct node_reconciler *reconciler)
{
    struct node_state *node = reconciler->node;
    bool complete = node->cards.count > 0 || node_fabric_has_orders(reconciler->fabric);

    VEC_FOREACH(state, &node->cards)
        complete &= (*state)->passes > 0 && !card_waits_for_nvlink(*state) &&
                    (rollout_is_done(*state) || rollout_has_failed(*state) || card_is_stuck(*state));
    if (complete && !reconciler->started_at)
        reconciler->started_at = node_await_publication(node);
    return reconciler->started_at && node->publish.published >= reconciler->started_at;
}

static void report(struct node_reconciler *reconciler, enum policy_outcome outcome, json_t *labels,
                   const char *uninstall)
{
    struct node_state *node = reconciler->node;
    const char *layout = node_object_label(reconciler->object, MIG_CONFIG_LABEL);
    CLEANUP_FREE char *fabric = node_fabric_report(reconciler->fabric);
    CLEANUP_FREE char *drain_state = drain_advance(&reconciler->drain);
    CLEANUP_FREE char *uninstall_state =
        uninstall ? uninstall_report(node, reconciler->fabric, uninstall) : NULL;
    struct node_report report = {.labels = labels,
                                 .drain_state = drain_state,
                                 .fabric = fabric,
                                 .uninstall_state = uninstall_state,
                                 .started = has_started(reconciler),
                                 .reserved = node->reserved.count};

    if (layout && *layout && !uninstall)
        report.mig_state = node->driver.failure        ? "pending"
                           : outcome == POLICY_APPLIED ? mig_state(node)
                                                       : "failed";
    node_object_report(reconciler->object, &report);
}

void node_reconcile(void *context)
{
    struct node_reconciler *reconciler = context;
    struct node_state *node = reconciler->node;

    if (node_fabric_resume(reconciler->fabric))
        discovery_pause(reconciler->discovery, false);
    if (!node_object_uid(reconciler->object))
        return;
    if (!node->driver.discovered && !node->driver.closed_for_detach)
        discovery_begin(reconciler->discovery, drain_is_reported_done(&reconciler->drain));
    if (!node->driver.discovered || !reconciler->api->ready)
        return;
    node->publish.revision++;
    remove_gone_cards(node);
    VEC_SORT(&node->cards, compare_indexes);
    node_fabric_decide(reconciler->fabric);
    drain_mark_cards(&reconciler->drain);
    reservation_update(node, reconciler->object);

    json_auto_t *labels = NULL;
    const char *uninstall = uninstall_request(reconciler->object);
    json_auto_t *resets = uninstall && !node->driver.failure ? decide_resets(reconciler) : NULL;

    uninstall_decide(node, uninstall, reconciler->fabric, resets);

    enum policy_outcome outcome =
        node->driver.failure || uninstall ? POLICY_INVALID : decide(reconciler, &labels);

    VEC_FOREACH(state, &node->cards) {
        rollout_advance(*state);
        offer_status_update(*state);
    }
    preparer_advance(reconciler->preparer);
    mps_watchdog_update(reconciler->mps_watchdog);
    cdi_specs_refresh(node->specs);
    back_up_records(node);
    report(reconciler, outcome, labels, uninstall);
    reconciler->api->publish(reconciler->api);

    /* The offers took megabytes as JSON, so give that memory back to the system. */
    malloc_trim(0);
}

void node_reconciler_init(struct node_reconciler *reconciler)
{
    const char *root = reconciler->node->env->options->root.path;
    CLEANUP_FREE char *path = root_system_file(root, "sys/class/dmi/id/product_name");

    reconciler->machine = file_first_line(path);
    reconciler->drain = (struct drain){
        .node = reconciler->node, .object = reconciler->object, .discovery = reconciler->discovery};
}

void node_reconciler_clear(struct node_reconciler *reconciler)
{
    free(reconciler->machine);
    drain_clear(&reconciler->drain);
}
