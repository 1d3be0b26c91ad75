#include "node/control/fabric.h"

#include "base/log.h"
#include "core/fabric/protocol.h"
#include "gpu/gpu.h"
#include "node/cards/config_rollout.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#include <sys/param.h>

#define ORDERS_FILE "fabric"
/* Long enough for an NVML call that was made just before the close to have started its worker. */
#define QUIET_MS 100
/* Memory differs a little between drivers and boards. */
#define MEMORY_MIN_PERCENT 97

struct node_fabric {
    struct node_state *node;
    const struct node_object *object;

    /* The orders are kept on disk, since a Node can be deleted and made anew while a card is attached. */
    char *text;
    bool stored;
    json_t *orders;
    json_t *holds; /* by "UUID TURN": since when NVML has been closed for that release */
    int64_t resume_at_ms;
};

static const struct field stored_fields[] = {FIELD(struct node_fabric, text, "orders"), {0}};

/* The longest hold that any release asks for. With `reports`, only those count that the node has answered. */
static int64_t longest_hold_ms(json_t *orders, const json_t *reports)
{
    int64_t longest = 0;
    const char *uuid;
    json_t *given;

    json_object_foreach(orders, uuid, given) {
        CLEANUP(fabric_order_clear) struct fabric_order order = {0};
        CLEANUP(fabric_report_clear) struct fabric_report report = {0};

        fields_from_json(fabric_order_fields, given, &order);
        fields_from_json(fabric_report_fields, json_object_get(reports, uuid), &report);
        if (order.want == ORDER_RELEASE && (!reports || report.presence == PRESENCE_RELEASED))
            longest = MAX(longest, (int64_t)order.hold_ms);
    }
    return longest;
}

struct node_fabric *node_fabric_new(struct node_state *node, const struct node_object *object)
{
    struct node_fabric *fabric = NEW(struct node_fabric, .node = node, .object = object, .stored = true);

    store_read(node->env->store, STORE_DURABLE, ORDERS_FILE, stored_fields, fabric);
    fabric->orders = fabric_parse(fabric->text);

    int64_t hold_ms = longest_hold_ms(fabric->orders, NULL);

    node->driver.closed_for_detach = hold_ms > 0;
    fabric->resume_at_ms = now_ms() + hold_ms;
    if (node->driver.closed_for_detach)
        log_info("a card may be being detached, so NVML stays closed for now");
    return fabric;
}

void node_fabric_free(struct node_fabric *fabric)
{
    if (!fabric)
        return;
    free(fabric->text);
    json_decref(fabric->orders);
    json_decref(fabric->holds);
    free(fabric);
}

bool node_fabric_resume(struct node_fabric *fabric)
{
    struct node_state *node = fabric->node;

    if (node->driver.discovered || !node->driver.closed_for_detach)
        return false;

    json_auto_t *orders = fabric_parse(node_object_annotation(fabric->object, FABRIC_ORDERS));
    json_auto_t *reports = fabric_parse(node_object_annotation(fabric->object, FABRIC_REPORTS));
    int64_t left_ms = fabric->resume_at_ms - now_ms();

    if (left_ms > 0 && (!node_object_uid(fabric->object) || (reports && longest_hold_ms(orders, reports)))) {
        trigger_within(node->env->reconcile, left_ms);
        return false;
    }
    node->driver.closed_for_detach = false;
    return true;
}

static void take_orders(struct node_fabric *fabric)
{
    struct node_state *node = fabric->node;
    const char *text = node_object_annotation(fabric->object, FABRIC_ORDERS);
    json_t *orders = streq(text, fabric->text) ? NULL : fabric_parse(text);
    ERROR(err);

    if (orders) {
        replace_string(&fabric->text, text);
        json_decref(fabric->orders);
        fabric->orders = orders;
        fabric->stored = false;
    }
    if (fabric->stored)
        return;
    fabric->stored =
        store_write(node->env->store, STORE_DURABLE, ORDERS_FILE, stored_fields, fabric, &err) == 0;
    if (!fabric->stored) {
        log_error("%s", err.message);
        trigger_within(node->env->reconcile, node->env->options->poll_ms);
    }
}

static json_t *order_for(const struct node_fabric *fabric, const struct card_state *state)
{
    return json_object_get(fabric->orders, state->record.card.uuid);
}

bool node_fabric_manages(const struct node_fabric *fabric, const struct card_state *state)
{
    return order_for(fabric, state) || card_is_fabric(&state->record.card);
}

bool node_fabric_has_orders(const struct node_fabric *fabric)
{
    return json_object_size(fabric->orders);
}

/* A card moves between the node and the fabric, which renames it, only while it has no offers. */
static void decide(const struct node_fabric *fabric, struct card_state *state)
{
    struct card *card = &state->record.card;
    bool ordered = order_for(fabric, state);
    CLEANUP(fabric_order_clear) struct fabric_order order = {0};

    if (ordered != card_is_fabric(card) && state->record.config.excluded && !card_has_grants(state)) {
        unsigned before = card->number;

        card->number = ordered ? fabric_number(card->uuid) : card_state_history(state)->number;
        card_save(state);
        card_reconcile(state);
        log_info("gpu-%u is %s, as gpu-%u", before, ordered ? "the fabric's" : "this node's", card->number);
    }
    fields_from_json(fabric_order_fields, order_for(fabric, state), &order);
    if (order.want == ORDER_SERVE && card_is_fabric(card) && !state->gone &&
        !state->node->env->options->device_plugin)
        rollout_set_wanted(state, &order.config, NULL);
    else
        rollout_set_wanted(state, &(struct card_config){.excluded = true}, NULL);
}

void node_fabric_decide(struct node_fabric *fabric)
{
    struct node_state *node = fabric->node;

    take_orders(fabric);
    VEC_FOREACH(state, &node->cards) {
        if (!node_fabric_manages(fabric, *state))
            continue;
        decide(fabric, *state);
        if (!order_for(fabric, *state) || !card_is_fabric(&(*state)->record.card))
            trigger_within(node->env->reconcile, node->env->options->poll_ms);
    }
}

static void describe_serving(const struct card_state *state, const struct fabric_order *order,
                             struct fabric_report *report)
{
    const struct card *card = &state->record.card;
    CLEANUP_FREE char *digest = fabric_digest(&state->offers);

    if (card->failure || !card_is_fabric(card) || !state->readings || card_config_is_changing(state)) {
        report->why = xstrdup(card->failure ? card->failure : "its config is not yet in force");
        return;
    }
    VEC_FOREACH(offer, &state->offers.list)
        if (offer->closed) {
            report->presence = offer->unusable ? PRESENCE_UNUSABLE : PRESENCE_FOUND;
            report->why = xstrdup(offer->closed);
            return;
        }
    if (streq(digest, order->offers) && card->memory_mib * 100 >= order->memory_mib * MEMORY_MIN_PERCENT) {
        report->presence = PRESENCE_READY;
    } else {
        report->presence = PRESENCE_UNUSABLE;
        report->why = xasprintf("it is an %s with MIG mode %s, which is not what the fabric lists",
                                card->product, card->mig == MIG_ON ? "on" : "off");
    }
}

static bool is_empty(const struct card_state *state)
{
    const struct card_record *record = &state->record;

    return record->config.excluded && !record->daemons.count && !card_has_grants(state) &&
           (state->gone || (!record->cuts.count && !record->made_exclusive));
}

/* An open NVML holds every card, so during a detach work on the other cards waits too. That lasts until the
 * controller withdraws the order, and at most for the order's hold time. Returns whether the card can be
 * detached. */
static bool keep_nvml_closed(struct node_fabric *fabric, const char *uuid, const struct fabric_order *order,
                             json_t *holds)
{
    struct node_state *node = fabric->node;
    CLEANUP_FREE char *key = xasprintf("%s %s", uuid, order->turn ? order->turn : "");
    const json_t *known = json_object_get(fabric->holds, key);
    int64_t since = known ? json_integer_value(known) : now_ms(), age_ms = now_ms() - since;
    bool closed = age_ms >= QUIET_MS && !gpu_holds_driver(node->env->gpu);

    json_object_set_new(holds, key, json_integer(since));
    if ((uint64_t)age_ms >= order->hold_ms)
        return true; /* The controller knows that the hold has expired, and repeats the order. */
    node->driver.closed_for_detach = true;
    VEC_FOREACH(state, &node->cards) {
        closed &= !(*state)->reconciler->busy;
        /* The card may be detached and attached again unnoticed, so it is not ready until it has been read
         * again. */
        if (streq((*state)->record.card.uuid, uuid))
            (*state)->readings = 0;
    }
    trigger_within(node->env->reconcile, closed ? (int64_t)order->hold_ms - age_ms : QUIET_MS);
    return closed;
}

static json_t *describe(struct node_fabric *fabric, const char *uuid, const json_t *given, json_t *holds)
{
    const struct node_state *node = fabric->node;
    const struct card_state *state = node_find_card(node, uuid);
    bool there = state && !state->gone;
    CLEANUP(fabric_order_clear) struct fabric_order order = {0};
    CLEANUP(fabric_report_clear)
    struct fabric_report report = {.presence = there ? PRESENCE_FOUND : PRESENCE_ABSENT};

    fields_from_json(fabric_order_fields, given, &order);
    report.turn = xstrdup(order.turn);
    report.busy = grant_table_is_incomplete(&node->grants) || (state && card_has_grants(state));
    if (order.want == ORDER_SERVE && there)
        describe_serving(state, &order, &report);
    else if (order.want == ORDER_SERVE)
        report.why = xstrdup(node->driver.failure);
    else if (order.want == ORDER_RELEASE && !report.busy && (!state || is_empty(state)) &&
             keep_nvml_closed(fabric, uuid, &order, holds))
        report.presence = PRESENCE_RELEASED;
    return fields_to_json(fabric_report_fields, &report);
}

char *node_fabric_report(struct node_fabric *fabric)
{
    struct node_state *node = fabric->node;
    json_auto_t *reports = json_object();
    json_t *holds = json_object(), *order;
    bool was_closed = TAKE(node->driver.closed_for_detach);
    const char *uuid;

    if (fabric->stored && !node->env->options->device_plugin)
        json_object_foreach(fabric->orders, uuid, order)
            json_object_set_new(reports, uuid, describe(fabric, uuid, order, holds));
    json_decref(fabric->holds);
    fabric->holds = holds;

    VEC_FOREACH(state, &node->cards)
        if (was_closed && !node->driver.closed_for_detach && (*state)->reconciler->again)
            card_reconcile(*state);
    return json_object_size(reports) ? json_print(reports) : NULL;
}
