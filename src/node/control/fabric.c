#include "node/control/fabric.h"

#include "base/log.h"
#include "core/fabric/protocol.h"
#include "gpu/gpu.h"
#include "node/cards/config_rollout.h"
#include "node/cards/discovery.h"
#include "node/control/node_object.h"
#include "node/reconcile.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

#include <sys/param.h>

#define ORDERS_FILE "fabric"
/* Time for a call that was made just before NVML was closed to have started its worker. */
#define QUIET_MS 100
/* Memory differs a little between drivers and boards. */
#define MEMORY_MIN_PERCENT 97

struct node_fabric {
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

struct node_fabric *node_fabric_new(struct node *node)
{
    struct node_fabric *fabric = NEW(struct node_fabric, .stored = true);

    store_read(node->store, STORE_DURABLE, ORDERS_FILE, stored_fields, fabric);
    fabric->orders = fabric_parse(fabric->text);

    int64_t hold_ms = longest_hold_ms(fabric->orders, NULL);

    node->hands_off = hold_ms > 0;
    fabric->resume_at_ms = now_ms() + hold_ms;
    if (node->hands_off)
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

void node_fabric_resume(struct node *node)
{
    if (node->discovered || !node->hands_off)
        return;

    json_auto_t *orders = fabric_parse(node_object_annotation(node->object, FABRIC_ORDERS));
    json_auto_t *reports = fabric_parse(node_object_annotation(node->object, FABRIC_REPORTS));
    int64_t left_ms = node->fabric->resume_at_ms - now_ms();

    if (left_ms > 0 && (!node_object_uid(node->object) || (reports && longest_hold_ms(orders, reports)))) {
        review_within(node, left_ms);
        return;
    }
    node->hands_off = false;
    discovery_pause(node->discovery, false);
}

static void take_orders(struct node *node)
{
    struct node_fabric *fabric = node->fabric;
    const char *text = node_object_annotation(node->object, FABRIC_ORDERS);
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
    fabric->stored = store_write(node->store, STORE_DURABLE, ORDERS_FILE, stored_fields, fabric, &err) == 0;
    if (!fabric->stored) {
        log_error("%s", err.message);
        review_within(node, node->options->poll_ms);
    }
}

static json_t *order_for(const struct card_state *state)
{
    return json_object_get(state->node->fabric->orders, state->record.card.uuid);
}

bool node_fabric_manages(const struct card_state *state)
{
    return order_for(state) || card_is_fabric(&state->record.card);
}

bool node_fabric_has_orders(const struct node *node)
{
    return json_object_size(node->fabric->orders);
}

/* A card changes sides, and so its name, only while it has no offers. */
static void decide(struct card_state *state)
{
    struct card *card = &state->record.card;
    bool ordered = order_for(state);
    CLEANUP(fabric_order_clear) struct fabric_order order = {0};

    if (ordered != card_is_fabric(card) && state->record.config.excluded && !card_has_grants(state)) {
        unsigned before = card->number;

        card->number = ordered ? fabric_number(card->uuid) : card_state_history(state)->number;
        card_state_save(state);
        card_reconcile(state);
        log_info("gpu-%u is %s, as gpu-%u", before, ordered ? "the fabric's" : "this node's", card->number);
    }
    fields_from_json(fabric_order_fields, order_for(state), &order);
    if (order.want == ORDER_SERVE && card_is_fabric(card) && !state->gone &&
        !state->node->options->device_plugin)
        rollout_set_wanted(state, &order.config, NULL);
    else
        rollout_set_wanted(state, &(struct card_config){.excluded = true}, NULL);
}

void node_fabric_decide(struct node *node)
{
    take_orders(node);
    VEC_FOREACH(state, &node->cards) {
        if (!node_fabric_manages(*state))
            continue;
        decide(*state);
        if (!order_for(*state) || !card_is_fabric(&(*state)->record.card))
            review_within(node, node->options->poll_ms);
    }
}

static void describe_serving(const struct card_state *state, const struct fabric_order *order,
                             struct fabric_report *report)
{
    const struct card *card = &state->record.card;
    CLEANUP_FREE char *digest = fabric_digest(&state->offers);

    if (card->failure || !card_is_fabric(card) || !state->readings || card_config_is_changing(state)) {
        report->why = xstrdup(card->failure ? card->failure : "its plan is not yet in force");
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

/* An open NVML holds every card, so work on the others waits too: at most for the order's time, and as a rule
 * only until the detach has ended and the order is taken back. */
static bool keep_nvml_closed(struct node *node, const char *uuid, const struct fabric_order *order,
                             json_t *holds)
{
    CLEANUP_FREE char *key = xasprintf("%s %s", uuid, order->turn ? order->turn : "");
    const json_t *known = json_object_get(node->fabric->holds, key);
    int64_t since = known ? json_integer_value(known) : now_ms(), age_ms = now_ms() - since;
    bool closed = age_ms >= QUIET_MS && !gpu_holds_driver(node->gpu);

    json_object_set_new(holds, key, json_integer(since));
    if ((uint64_t)age_ms >= order->hold_ms)
        return true; /* The controller knows that this is out of date, and gives the order anew. */
    node->hands_off = true;
    VEC_FOREACH(state, &node->cards) {
        closed &= !(*state)->busy;
        /* It may leave and come back unseen, and is not ready before it has been read again. */
        if (streq((*state)->record.card.uuid, uuid))
            (*state)->readings = 0;
    }
    review_within(node, closed ? (int64_t)order->hold_ms - age_ms : QUIET_MS);
    return closed;
}

static json_t *describe(struct node *node, const char *uuid, const json_t *given, json_t *holds)
{
    const struct card_state *state = node_find_card(node, uuid);
    bool there = state && !state->gone;
    CLEANUP(fabric_order_clear) struct fabric_order order = {0};
    CLEANUP(fabric_report_clear)
    struct fabric_report report = {.presence = there ? PRESENCE_FOUND : PRESENCE_ABSENT};

    fields_from_json(fabric_order_fields, given, &order);
    report.turn = xstrdup(order.turn);
    report.busy = node->lost_grants.count || (state && card_has_grants(state));
    if (order.want == ORDER_SERVE && there)
        describe_serving(state, &order, &report);
    else if (order.want == ORDER_SERVE)
        report.why = xstrdup(node->no_driver);
    else if (order.want == ORDER_RELEASE && !report.busy && (!state || is_empty(state)) &&
             keep_nvml_closed(node, uuid, &order, holds))
        report.presence = PRESENCE_RELEASED;
    return fields_to_json(fabric_report_fields, &report);
}

char *node_fabric_report(struct node *node)
{
    struct node_fabric *fabric = node->fabric;
    json_auto_t *reports = json_object();
    json_t *holds = json_object(), *order;
    bool was_closed = TAKE(node->hands_off);
    const char *uuid;

    if (fabric->stored && !node->options->device_plugin)
        json_object_foreach(fabric->orders, uuid, order)
            json_object_set_new(reports, uuid, describe(node, uuid, order, holds));
    json_decref(fabric->holds);
    fabric->holds = holds;

    VEC_FOREACH(state, &node->cards)
        if (was_closed && !node->hands_off && (*state)->again)
            card_reconcile(*state);
    return json_object_size(reports) ? json_print(reports) : NULL;
}
