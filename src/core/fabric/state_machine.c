#include "core/fabric/state_machine.h"

#include "core/card/drain.h"
#include "core/dra/node_template.h"
#include "core/fabric/resource_slices.h"

/* A detach starts within this time of its order. The node keeps NVML closed for that and for the deadline. */
#define RELEASE_FRESH_MS 15000

/* One card in one round. */
struct step_inputs {
    const struct fabric_card *card;
    struct fabric_card_state *state;
    const struct fabric_round *round;
    const char *pool;
    struct fabric_step *step;

    struct fabric_report report; /* the holder's */
    bool answered;               /* and it is about the current order */
    size_t admitted, waiting;    /* claims on the holder */
};

json_t *fabric_node_trim(json_t *node)
{
    json_t *metadata = json_at(node, "metadata"), *annotations = json_at(metadata, "annotations");

    return json_build("{s:{s:O?,s:O?},s:O*,s:O*,s:o*,s:o*}", "metadata", "name", json_at(metadata, "name"),
                      "resourceVersion", json_at(metadata, "resourceVersion"), "hostname",
                      json_object_get(json_at(metadata, "labels"), HOSTNAME_LABEL), "drain",
                      json_object_get(annotations, DRAIN_ANNOTATION), "orders",
                      fabric_parse(json_string_value(json_object_get(annotations, FABRIC_ORDERS))), "reports",
                      fabric_parse(json_string_value(json_object_get(annotations, FABRIC_REPORTS))));
}

static json_t *node_named(const struct step_inputs *s, const char *name)
{
    return name ? json_object_get(s->round->nodes, name) : NULL;
}

/* `annotation` is "orders" or "reports". */
static json_t *entry_of(const struct step_inputs *s, const char *node, const char *annotation)
{
    return json_object_get(json_at(node_named(s, node), annotation), s->card->card.uuid);
}

void fabric_avoid_node(struct fabric_card_state *state, const char *node, const char *why, int64_t until_ms)
{
    if (!state->avoided)
        state->avoided = json_object();
    json_object_set_new(state->avoided, node, json_integer(until_ms));
    replace_string(&state->avoid_reason, why);
}

static bool is_avoided(const struct step_inputs *s, const char *node)
{
    size_t others = 0;
    const char *name;
    json_t *until;

    json_object_foreach(s->state->avoided, name, until)
        if (json_integer_value(until) > s->round->now_ms && (streq(name, node) || ++others == 2))
            return true;
    return false;
}

/* Why new claims on that node cannot have the card, or NULL. A report shows that the node has a daemon, and
 * that the daemon knows the card belongs to the fabric. */
static const char *why_not_on(const struct step_inputs *s, const char *node)
{
    if (!node || !strings_contain(&s->card->nodes, node) || !entry_of(s, node, "reports") ||
        !json_string_at(node_named(s, node), "hostname"))
        return "the node cannot reach it";
    if (drain_covers(json_string_at(node_named(s, node), "drain"), &s->card->card))
        return "it is drained";
    return is_avoided(s, node) ? s->state->avoid_reason : NULL;
}

static void give_order(struct step_inputs *s, const char *node, enum order_kind want)
{
    struct fabric_step *step = s->step;
    struct fabric_order *order = &step->order;

    if (!order->want) {
        CLEANUP(offers_clear) struct offers offers = offers_make(&s->card->card, &s->card->config);

        order->config = card_config_copy(&s->card->config);
        order->offers = fabric_digest(&offers);
        order->memory_mib = s->card->card.memory_mib;
    }
    step->holder = node;
    order->want = want;
    order->hold_ms = (uint64_t)(RELEASE_FRESH_MS + s->round->times->deadline_ms);
    replace_string(&order->turn, json_string_at(node_named(s, node), "metadata.resourceVersion"));
    s->answered = false;
    if (want == ORDER_RELEASE && !streq(order->turn, s->state->release_turn)) {
        replace_string(&s->state->release_turn, order->turn);
        s->state->release_ordered_at = s->round->now_ms;
    }
}

/* A node daemon can write its own annotations, so an order counts only where the fabric allows one. */
static bool has_order(const struct step_inputs *s, const char *node)
{
    return json_string_at(entry_of(s, node, "orders"), "turn") &&
           (strings_contain(&s->card->nodes, node) || streq(node, s->card->attached_to));
}

/* Two nodes can have an order for a moment, when the cache lags behind a write. Only one is kept. */
static void find_holder(struct step_inputs *s)
{
    const char *name, *holder = NULL;
    json_t *node;

    json_object_foreach(s->round->nodes, name, node)
        if (has_order(s, name) && (!holder || streq(name, s->card->attached_to) ||
                                   (streq(name, s->state->holder) && !streq(holder, s->card->attached_to))))
            holder = name;
    s->step->holder = holder;
    fields_from_json(fabric_order_fields, entry_of(s, holder, "orders"), &s->step->order);
    fields_from_json(fabric_report_fields, entry_of(s, holder, "reports"), &s->report);
    if (holder && !template_config_is_valid(&s->step->order.config, &s->card->card)) {
        card_config_clear(&s->step->order.config);
        s->step->order.config = card_config_copy(&s->card->config);
    }
    s->answered = holder && streq(s->report.turn, s->step->order.turn);
}

static void count_claims(struct step_inputs *s, const char *node)
{
    s->admitted = s->waiting = 0;
    VEC_FOREACH(claim, s->round->claims)
        if (streq(claim->node, node) && !claim->refusal && fabric_claim_count(claim, s->pool))
            ++*(claim->admitted ? &s->admitted : &s->waiting);
}

/* For how long `condition` has held. */
static int64_t time_while(const struct step_inputs *s, bool condition, int64_t *since)
{
    if (!condition || !*since)
        *since = condition ? s->round->now_ms : 0;
    return condition ? s->round->now_ms - *since : -1;
}

static bool is_settled(const struct step_inputs *s)
{
    return !s->state->calling && !s->state->needs_list;
}

static bool may_call(const struct step_inputs *s)
{
    return is_settled(s) && s->round->now_ms >= s->state->next_call_at;
}

static void call(struct step_inputs *s, enum fabric_call verb, const char *node)
{
    s->step->call = may_call(s) ? verb : CALL_NONE;
    s->step->call_node = node;
}

static void set_free(struct step_inputs *s)
{
    fabric_order_clear(&s->step->order);
    s->step->order = (struct fabric_order){0};
    s->step->holder = NULL;
}

/* The card is attached and no node has an order for it: an admin attached it, a call outlived its deadline,
 * or the Node was deleted. If the policy excludes it, others may be using it, so it is left alone. */
static void decide_stray(struct step_inputs *s)
{
    const char *node = s->card->attached_to;

    count_claims(s, node);
    if (s->card->config.excluded && !s->admitted)
        return;
    if (node_named(s, node))
        give_order(s, node, s->admitted + s->waiting ? ORDER_SERVE : ORDER_RELEASE);
    else if (time_while(s, !s->admitted, &s->state->idle_since) >= s->round->times->grace_ms &&
             strings_contain(&s->card->nodes, node))
        call(s, CALL_DETACH, node);
}

static void decide_free(struct step_inputs *s)
{
    s->state->idle_since = s->state->waiting_since = 0;
    VEC_FOREACH(claim, s->round->claims)
        if (!claim->refusal && fabric_claim_count(claim, s->pool) && node_named(s, claim->node) &&
            (claim->admitted || !why_not_on(s, claim->node))) {
            give_order(s, claim->node, ORDER_SERVE);
            return;
        }
}

static bool is_ready(const struct step_inputs *s)
{
    return s->step->order.want == ORDER_SERVE && s->answered && s->report.presence == PRESENCE_READY &&
           streq(s->card->attached_to, s->step->holder) && is_settled(s);
}

static void check_for_failure(struct step_inputs *s, bool overdue)
{
    const char *holder = s->step->holder, *detail = s->answered && s->report.why ? s->report.why : NULL;
    CLEANUP_FREE char *why = NULL;

    if (s->answered && s->report.presence == PRESENCE_UNUSABLE && !why_not_on(s, holder))
        why = xasprintf("%s cannot use it: %s", holder, detail ? detail : "it gives no reason");
    else if (overdue && !s->answered)
        why = xasprintf("the node daemon of %s does not answer", holder);
    else if (overdue)
        why = xasprintf("%s has not found it in time: %s", holder, detail ? detail : "it is absent");
    if (why)
        fabric_avoid_node(s->state, holder, why, s->round->now_ms + s->round->times->retry_ms);
}

static void decide_serving(struct step_inputs *s)
{
    const struct fabric_times *times = s->round->times;
    const char *holder = s->step->holder;
    int64_t waited_ms = time_while(s, s->waiting && !is_ready(s), &s->state->waiting_since);
    bool idle = !s->admitted && !s->waiting && !s->report.busy;
    int64_t idle_ms = time_while(s, idle, &s->state->idle_since);

    check_for_failure(s, !s->state->calling && waited_ms >= (s->answered ? 2 : 1) * times->deadline_ms);
    if (streq(s->card->attached_to, holder)) {
        if (idle && may_call(s) && (idle_ms >= times->grace_ms || is_avoided(s, holder)))
            give_order(s, holder, ORDER_RELEASE);
    } else if (idle && is_settled(s)) {
        set_free(s);
    } else if (!s->card->attached_to && s->answered &&
               (s->admitted || (s->waiting && !why_not_on(s, holder)))) {
        call(s, CALL_ATTACH, holder);
    }
}

/* A detach can succeed and leave the card where it is. The node, with NVML closed, cannot wait for ever. */
static void check_detach_progress(struct step_inputs *s)
{
    struct fabric_card_state *state = s->state;
    int64_t now_ms = s->round->now_ms;

    if (state->detaching_since && now_ms - state->detaching_since >= s->round->times->deadline_ms &&
        streq(s->card->attached_to, s->step->holder) && !state->detach_failed) {
        state->detach_failed = true;
        state->next_call_at = now_ms + s->round->times->retry_ms;
    }
}

static void decide_releasing(struct step_inputs *s)
{
    const char *holder = s->step->holder;
    bool fresh = streq(s->step->order.turn, s->state->release_turn) &&
                 s->round->now_ms - s->state->release_ordered_at < RELEASE_FRESH_MS;

    if (!is_settled(s))
        return;
    check_detach_progress(s);
    if (!streq(s->card->attached_to, holder))
        set_free(s);
    else if (s->admitted || s->state->detach_failed || (s->waiting && !why_not_on(s, holder)))
        give_order(s, holder, ORDER_SERVE);
    else if (s->answered && s->report.presence == PRESENCE_RELEASED && !fresh)
        give_order(s, holder, ORDER_RELEASE);
    else if (s->answered && s->report.presence == PRESENCE_RELEASED && !s->waiting)
        call(s, CALL_DETACH, holder);
}

static void judge_claims(const struct step_inputs *s)
{
    const char *place = s->card->attached_to ? s->card->attached_to : s->step->holder;

    VEC_FOREACH(claim, s->round->claims) {
        size_t count = fabric_claim_count(claim, s->pool);
        const char *why = count ? why_not_on(s, claim->node) : NULL;

        if (why)
            fabric_claim_refuse(claim, "gpu-%u: %s", s->card->card.number, why);
        else if (count && place && !streq(claim->node, place))
            fabric_claim_refuse(claim, "gpu-%u has gone to %s", s->card->card.number, place);
        else if (is_ready(s))
            claim->ready += count;
    }
}

static void choose_hostnames(const struct step_inputs *s)
{
    struct fabric_step *step = s->step;
    const char *place = s->card->attached_to ? s->card->attached_to : step->holder;

    VEC_FOREACH(node, &s->card->nodes)
        if ((!place || streq(*node, place)) && !why_not_on(s, *node))
            strings_add_once(&step->hostnames, json_string_at(node_named(s, *node), "hostname"));
    strings_sort(&step->hostnames);
    if (step->order.want == ORDER_RELEASE)
        step->closed = "it is being detached";
    else if (!step->hostnames.count)
        step->closed = place ? why_not_on(s, place) : "no node can have it now";
}

struct fabric_step fabric_decide(const struct fabric_card *card, struct fabric_card_state *state,
                                 const struct fabric_round *round)
{
    CLEANUP_FREE char *pool = fabric_card_pool(card);
    struct fabric_step step = {0};
    struct step_inputs s = {.card = card, .state = state, .round = round, .pool = pool, .step = &step};

    find_holder(&s);
    count_claims(&s, step.holder);
    if (step.order.want == ORDER_RELEASE) {
        decide_releasing(&s);
    } else if (step.holder) {
        state->detach_failed = false;
        decide_serving(&s);
    } else if (is_settled(&s)) {
        state->detach_failed = false;
        (card->attached_to ? decide_stray : decide_free)(&s);
    }
    time_while(&s, step.order.want == ORDER_RELEASE && (step.call || state->detaching_since),
               &state->detaching_since);
    judge_claims(&s);
    choose_hostnames(&s);
    replace_string(&state->holder, step.holder);
    fabric_report_clear(&s.report);
    return step;
}

void fabric_step_clear(struct fabric_step *step)
{
    fabric_order_clear(&step->order);
    strings_clear(&step->hostnames);
}

void fabric_card_state_clear(struct fabric_card_state *state)
{
    free(state->holder);
    free(state->release_turn);
    free(state->avoid_reason);
    json_decref(state->avoided);
}

json_t *fabric_orders_for(const json_t *node, const struct fabric_list *list, const struct fabric_step *steps)
{
    const char *name = json_string_at(node, "metadata.name"), *uuid;
    json_t *orders = json_object(), *order;

    /* A card that the node may still have stays marked, whatever the list says now. */
    json_object_foreach(json_at(node, "orders"), uuid, order)
        if (!streq(json_string_at(json_object_get(json_at(node, "reports"), uuid), "state"), "absent"))
            json_object_set(orders, uuid, order);

    for (size_t i = 0; i < list->cards.count; i++) {
        const struct fabric_card *card = &list->cards.items[i];

        if (streq(steps[i].holder, name))
            json_object_set_new(orders, card->card.uuid,
                                fields_to_json(fabric_order_fields, &steps[i].order));
        else if (strings_contain(&card->nodes, name) || json_object_get(orders, card->card.uuid))
            json_object_set_new(orders, card->card.uuid, json_object());
    }
    return orders;
}
