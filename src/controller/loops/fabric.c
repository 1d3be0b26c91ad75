#include "controller/loops/fabric.h"

#include "base/log.h"
#include "controller/loops/fabric_program.h"
#include "controller/loops/fabric_publisher.h"
#include "kube/informer.h"

#define BURST_MS 30
#define TICK_MS 1000
#define CALL_RETRY_MAX_MS 300000
#define LIST_RETRY_MS 2000

/* All that is kept of one card, for as long as this replica leads. */
struct tracked {
    struct fabric *fabric;
    char *uuid, *node;
    struct fabric_card_state state;
    struct program_call *call;
    unsigned failures;
    unsigned lists_before; /* how many lists had been begun when its last call ended */
};

struct fabric {
    struct event_base *loop;
    const struct leader *leader;
    const struct fabric_options *options;
    struct timer *wake;
    struct writer *writer;
    struct fabric_publisher *publisher;
    struct informer *nodes, *claims;
    enum pool_layout layout;
    unsigned next;   /* the number of the free card that claims try first, or 0 */
    bool publishing; /* the cluster has yet to show all that the last round published */

    struct fabric_list list;
    bool listed;
    struct program_call *listing;
    unsigned lists;
    int64_t list_at_ms;
    VEC(struct tracked *) cards;
};

static void wake(void *context)
{
    timer_set_by(((struct fabric *)context)->wake, BURST_MS);
}

static struct tracked *track(struct fabric *fabric, const char *uuid)
{
    VEC_FOREACH(each, &fabric->cards)
        if (streq((*each)->uuid, uuid))
            return *each;
    return *VEC_PUSH(&fabric->cards, NEW(struct tracked, .fabric = fabric, .uuid = xstrdup(uuid)));
}

static void on_listed(const char *output, const struct error *failure, void *context)
{
    struct fabric *fabric = context;
    struct fabric_list list;
    ERROR(err);

    fabric->listing = NULL;
    wake(fabric);
    if (failure ||
        fabric_list_read(output, fabric->options->policy, fabric->layout != POOL_PLAIN, &list, &err) < 0) {
        log_warning("the fabric's last list stands: %s%s",
                    failure ? "" : "the new one is wrong: ", failure ? failure->message : err.message);
        fabric->list_at_ms = now_ms() + LIST_RETRY_MS;
        return;
    }
    if (!fabric->listed || list.cards.count != fabric->list.cards.count)
        log_info("the fabric has %zu cards", list.cards.count);
    VEC_FOREACH(warning, &list.warnings)
        if (!strings_contain(&fabric->list.warnings, *warning))
            log_warning("%s", *warning);
    fabric_list_clear(&fabric->list);
    fabric->list = list;
    fabric->listed = true;
    VEC_FOREACH(each, &fabric->cards)
        (*each)->state.needs_list &= (*each)->lists_before == fabric->lists;
}

static void list_if_due(struct fabric *fabric)
{
    if (fabric->listing || now_ms() < fabric->list_at_ms)
        return;
    fabric->lists++;
    fabric->list_at_ms = now_ms() + fabric->options->poll_ms;
    fabric->listing = program_call(fabric->loop, fabric->options->program, "list", NULL,
                                   fabric->options->times.deadline_ms, on_listed, fabric);
}

/* Whatever it answered, only the next list says where the card is. */
static void on_called(UNUSED const char *output, const struct error *failure, void *context)
{
    struct tracked *card = context;
    struct fabric *fabric = card->fabric;
    struct fabric_card_state *state = &card->state;
    bool attaching = TAKE(state->calling) == CALL_ATTACH;

    if (failure)
        log_warning("cannot %s %s: %s", attaching ? "attach" : "detach", card->uuid, failure->message);
    else
        log_info("%s is %s %s", card->uuid, attaching ? "attached to" : "detached from", card->node);
    if (failure && attaching)
        fabric_avoid_node(state, card->node, failure->message, now_ms() + fabric->options->times.retry_ms);

    card->call = NULL;
    card->failures = failure ? card->failures + 1 : 0;
    card->lists_before = fabric->lists;
    state->detach_failed = failure && !attaching;
    state->needs_list = true;
    state->next_call_at = now_ms() + backoff_ms(card->failures, TICK_MS, CALL_RETRY_MAX_MS);
    fabric->list_at_ms = 0;
    wake(fabric);
}

static void start_call(struct tracked *card, const struct fabric_step *step)
{
    struct fabric *fabric = card->fabric;
    json_auto_t *input = json_build("{s:s,s:s}", "uuid", card->uuid, "node", step->call_node);

    log_info("%s %s %s %s", step->call == CALL_ATTACH ? "attaching" : "detaching", card->uuid,
             step->call == CALL_ATTACH ? "to" : "from", step->call_node);
    replace_string(&card->node, step->call_node);
    card->state.calling = step->call;
    card->call =
        program_call(fabric->loop, fabric->options->program, step->call == CALL_ATTACH ? "attach" : "detach",
                     input, fabric->options->times.deadline_ms, on_called, card);
}

/* Two cards are never next at once, so a successor waits until the cluster shows that the last one is not. */
static void choose_next(struct fabric *fabric, const struct fabric_step *steps)
{
    unsigned first = 0;

    VEC_FOREACH(card, &fabric->list.cards) {
        const struct fabric_step *step = &steps[card - fabric->list.cards.items];

        if (step->holder || step->closed || card->config.excluded)
            continue;
        if (card->card.number == fabric->next)
            return;
        first = first ? first : card->card.number;
    }
    fabric->next = fabric->next || fabric->publishing ? 0 : first;
}

static void publish(struct fabric *fabric, const struct fabric_step *steps)
{
    VEC(struct fabric_listing) listings = {0};

    choose_next(fabric, steps);
    VEC_FOREACH(card, &fabric->list.cards) {
        const struct fabric_step *step = &steps[listings.count];
        enum fabric_index unused = card->card.number == fabric->next ? FABRIC_INDEX_NEXT : FABRIC_INDEX_SPARE;

        VEC_PUSH(&listings, {.list = &fabric->list,
                             .card = card,
                             .config = step->holder ? &step->order.config : &card->config,
                             .hostnames = &step->hostnames,
                             .closed = step->closed,
                             .index = step->holder ? FABRIC_INDEX_IN_USE : unused,
                             .layout = fabric->layout});
    }
    fabric->publishing = !fabric_publish(fabric->publisher, listings.items, listings.count);
    VEC_FREE(&listings);
}

static void write_orders(struct fabric *fabric, const struct fabric_step *steps)
{
    const char *name;
    json_t *node;

    json_object_foreach(informer_objects(fabric->nodes), name, node) {
        json_auto_t *orders = fabric_orders_for(node, &fabric->list, steps);
        const json_t *given = json_at(node, "orders");

        if (given ? json_equal(orders, given) : !json_object_size(orders))
            continue;

        CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name), *text = json_print(orders);

        writer_send(fabric->writer, KUBE_MERGE_PATCH, path, node,
                    json_build("{s:{s:O,s:{s:s}}}", "metadata", "resourceVersion",
                               json_at(node, "metadata.resourceVersion"), "annotations", FABRIC_ORDERS,
                               text));
    }
}

static void refuse_if_unlisted(const struct fabric_list *list, struct fabric_claim *claim)
{
    size_t listed = 0;

    VEC_FOREACH(card, &list->cards) {
        CLEANUP_FREE char *pool = fabric_card_pool(card);

        listed += fabric_claim_count(claim, pool);
    }
    if (listed < json_array_size(claim->results))
        fabric_claim_refuse(claim, "its card is no longer in the fabric");
}

static void write_verdict(struct fabric *fabric, const struct fabric_claim *claim)
{
    const char *namespace = json_string_at(claim->object, "metadata.namespace");
    const char *name = json_string_at(claim->object, "metadata.name");
    CLEANUP_FREE char *time = api_time(false);
    CLEANUP_FREE char *path =
        kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s/status", namespace, name);
    json_t *patch = fabric_claim_patch(claim, time);

    if (patch && writer_send(fabric->writer, KUBE_MERGE_PATCH, path, claim->object, patch))
        log_info("claim %s/%s %s%s", namespace, name, claim->refusal ? "is sent back: " : "may bind",
                 claim->refusal ? claim->refusal : "");
}

static void run_round(struct fabric *fabric)
{
    CLEANUP(fabric_claims_clear) fabric_claims claims = fabric_claims_read(informer_objects(fabric->claims));
    struct fabric_round round = {informer_objects(fabric->nodes), &claims, &fabric->options->times, now_ms()};
    size_t count = fabric->list.cards.count;
    CLEANUP_FREE struct fabric_step *steps = xcalloc(count + 1, sizeof(*steps));

    VEC_FOREACH(claim, &claims)
        refuse_if_unlisted(&fabric->list, claim);
    for (size_t i = 0; i < count; i++) {
        const struct fabric_card *card = &fabric->list.cards.items[i];
        struct tracked *tracked = track(fabric, card->card.uuid);

        steps[i] = fabric_decide(card, &tracked->state, &round);
        if (steps[i].call)
            start_call(tracked, &steps[i]);
    }
    publish(fabric, steps);
    write_orders(fabric, steps);
    VEC_FOREACH(claim, &claims)
        write_verdict(fabric, claim);
    for (size_t i = 0; i < count; i++)
        fabric_step_clear(&steps[i]);
}

static void on_wake(void *context)
{
    struct fabric *fabric = context;

    timer_set(fabric->wake, TICK_MS);
    if (!leader_leads(fabric->leader) || !fabric_publisher_ready(fabric->publisher, &fabric->layout))
        return;
    list_if_due(fabric);
    if (fabric->listed && informer_objects(fabric->nodes) && informer_objects(fabric->claims))
        run_round(fabric);
}

struct fabric *fabric_new(struct event_base *loop, struct kube *kube, const struct leader *leader,
                          const struct fabric_options *options, json_t *owners)
{
    struct fabric *fabric = NEW(struct fabric, .loop = loop, .leader = leader, .options = options);

    fabric->wake = timer_new(loop, on_wake, fabric);
    fabric->writer = writer_new(kube, fabric->wake);
    fabric->publisher = fabric_publisher_new(kube, fabric->writer, fabric->wake, owners);
    fabric->nodes =
        informer_new(kube, "/api/v1/nodes", &(struct informer_handlers){fabric_node_trim, wake, fabric});
    fabric->claims = informer_new(kube, "/apis/resource.k8s.io/v1/resourceclaims",
                                  &(struct informer_handlers){fabric_claim_trim, wake, fabric});
    wake(fabric);
    return fabric;
}

static void tracked_free(struct tracked **card)
{
    program_call_cancel((*card)->call);
    fabric_card_state_clear(&(*card)->state);
    free((*card)->uuid);
    free((*card)->node);
    free(*card);
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    VEC_CLEAR(&fabric->cards, tracked_free);
    program_call_cancel(fabric->listing);
    fabric_list_clear(&fabric->list);
    informer_free(fabric->nodes);
    informer_free(fabric->claims);
    fabric_publisher_free(fabric->publisher);
    writer_free(fabric->writer);
    timer_free(fabric->wake);
    free(fabric);
}
