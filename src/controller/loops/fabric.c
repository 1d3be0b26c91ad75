/* Publishes the cards of a PCIe fabric, and attaches them to the nodes where claims want them.
 * core/fabric/state_machine.h decides each step, and the site's program carries it out. */
#include "core/reconcile/fabric.h"

#include "base/log.h"
#include "controller/loops/fabric_probe.h"
#include "controller/loops/fabric_program.h"

#define TICK_MS 1000
#define CALL_RETRY_MAX_MS 300000
#define LIST_RETRY_MS 2000

/* What this replica knows of one card, for as long as it leads. */
struct tracked {
    struct fabric *fabric;
    char *uuid, *node;
    struct fabric_card_state state;
    struct program_call *call;
    unsigned failures;
    unsigned lists_before; /* how many lists had been begun when its last call ended */
};

struct fabric {
    struct control_loop *loop;
    const struct fabric_options *options;
    struct fabric_probe probe;
    struct fabric_publication publication;

    struct fabric_list list;
    bool listed;
    struct program_call *listing;
    unsigned lists; /* how many have been started */
    int64_t list_at_ms;
    VEC(struct tracked *) cards;
};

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
    control_loop_wake(fabric->loop, 0);
    if (failure || fabric_list_read(output, fabric->options->policy, fabric->probe.layout != POOL_PLAIN,
                                    &list, &err) < 0) {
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
    fabric->listing = program_call(fabric->loop->event_loop, fabric->options->program, "list", NULL,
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
    control_loop_wake(fabric->loop, 0);
}

static void start_call(struct tracked *card, const struct fabric_step *step)
{
    struct fabric *fabric = card->fabric;
    json_auto_t *input = json_build("{s:s,s:s}", "uuid", card->uuid, "node", step->call_node);

    log_info("%s %s %s %s", step->call == CALL_ATTACH ? "attaching" : "detaching", card->uuid,
             step->call == CALL_ATTACH ? "to" : "from", step->call_node);
    replace_string(&card->node, step->call_node);
    card->state.calling = step->call;
    card->call = program_call(fabric->loop->event_loop, fabric->options->program,
                              step->call == CALL_ATTACH ? "attach" : "detach", input,
                              fabric->options->times.deadline_ms, on_called, card);
}

static void step_cards(struct fabric *fabric, struct actions *actions)
{
    const struct cached_objects *objects = fabric->loop->objects;
    CLEANUP(fabric_claims_clear) fabric_claims claims = fabric_claims_read(objects->of[KIND_CLAIM]);
    struct fabric_round round = {objects->of[KIND_NODE], &claims, &fabric->options->times, now_ms()};
    size_t count = fabric->list.cards.count;
    CLEANUP_FREE struct fabric_step *steps = xcalloc(count + 1, sizeof(*steps));
    CLEANUP_FREE char *time = api_time(false);

    fabric_refuse_unlisted(&fabric->list, &claims);
    for (size_t i = 0; i < count; i++) {
        const struct fabric_card *card = &fabric->list.cards.items[i];
        struct tracked *tracked = track(fabric, card->card.uuid);

        steps[i] = fabric_decide(card, &tracked->state, &round);
        if (steps[i].call)
            start_call(tracked, &steps[i]);
    }
    fabric->publication.layout = fabric->probe.layout;
    fabric_publish(objects, &fabric->list, steps, fabric->loop->owners, &fabric->publication, actions);
    fabric_write_orders(objects, &fabric->list, steps, actions);
    fabric_write_verdicts(&claims, time, actions);
    for (size_t i = 0; i < count; i++)
        fabric_step_clear(&steps[i]);
}

static void run(struct control_loop *loop, struct actions *actions)
{
    struct fabric *fabric = loop->state;

    fabric->loop = loop;
    fabric->options = &loop->options->fabric;
    timeline_run_within(&loop->timeline, TICK_MS);
    fabric_probe_update(&fabric->probe, loop);
    if (fabric->probe.supported) {
        list_if_due(fabric);
        if (fabric->listed)
            step_cards(fabric, actions);
    } else if (fabric->probe.answered) {
        /* Without binding conditions a pod would bind to a node that lacks its card, so all is withdrawn. */
        fabric_publish(loop->objects, &(struct fabric_list){0}, NULL, NULL, &fabric->publication, actions);
    }
}

static void tracked_free(struct tracked **card)
{
    program_call_cancel((*card)->call);
    fabric_card_state_clear(&(*card)->state);
    free((*card)->uuid);
    free((*card)->node);
    free(*card);
}

static void clear_state(void *state)
{
    struct fabric *fabric = state;

    VEC_CLEAR(&fabric->cards, tracked_free);
    program_call_cancel(fabric->listing);
    fabric_list_clear(&fabric->list);
}

static bool is_enabled(const struct controller_options *options)
{
    return options->fabric.program;
}

const struct control_loop_type fabric_loop = {
    .name = "fabric",
    .is_enabled = is_enabled,
    .reads = KIND_BIT(KIND_NODE) | KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE),
    .pause_ms = 30,
    .state_size = sizeof(struct fabric),
    .run = run,
    .clear_state = clear_state,
};
