#include "node/cards/prepare.h"

#include "base/log.h"
#include "core/ledger/grant.h"
#include "node/cards/ledger_edit.h"
#include "node/cards/piece_check.h"
#include "node/state/cdi_specs.h"

/* The kubelet gives up on a call after 45 s, and is slow to make another. So prepare retries temporary
 * failures for 40 s before it reports an error. */
#define PREPARE_TIMEOUT_MS 40000
#define NO_DRIVER_TIMEOUT_MS 5000
#define UNPREPARE_TIMEOUT_MS 15000
#define RECHECK_MS 500

struct call {
    char *uid;
    make_grant_fn *make_grant; /* NULL in an unprepare */
    prepared_fn *done;
    void *context;
    int64_t began_us;
    bool started;    /* the ledger has been changed */
    bool cancelled;  /* an unprepare of the same claim has come since */
    bool made_grant; /* this call made the grant, and no other prepare has succeeded with it */
    card_marks marks;
};

struct preparer {
    struct node_state *node;
    VEC(struct call) calls;
    struct timer *recheck;
    struct prepare_stats stats;
};

static int64_t age_ms(const struct call *call)
{
    return (now_us() - call->began_us) / 1000;
}

/* Whether a card may be about to make or to open offers, as just after a reboot or a return of the driver. */
static bool offers_are_coming(const struct node_state *node)
{
    VEC_FOREACH(state, &node->cards)
        if ((*state)->reconciler->busy &&
            ((*state)->record.card.failure || needs_mig_trial(&(*state)->record, card_reset_status(*state))))
            return true;
    return node->orders.awaited;
}

static enum outcome start_prepare(struct node_state *node, struct call *call, struct error *err)
{
    if (node->driver.failure) {
        error_format(err, REFUSAL_INVALID, "there is no working driver: %s", node->driver.failure);
        return age_ms(call) < NO_DRIVER_TIMEOUT_MS ? OUTCOME_WAITING : OUTCOME_FAILED;
    }
    if (!node->publish.revision || grant_table_is_incomplete(&node->grants)) {
        error_format(err, REFUSAL_BUSY, "the node daemon is still starting");
        return OUTCOME_WAITING;
    }
    if (!grant_table_find(&node->grants, call->uid)) {
        CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
        CLEANUP(grant_clear) struct grant grant = {0};

        if (call->make_grant(&catalog, &grant, call->context, err) < 0)
            return err->code == REFUSAL_BUSY || (err->code == REFUSAL_GONE && offers_are_coming(node))
                       ? OUTCOME_WAITING
                       : OUTCOME_FAILED;
        if (ledger_add(node, &grant, err) < 0)
            return error_code(err, REFUSAL_INVALID, "%s", err->message);
        call->made_grant = true;
    }

    const struct grant *grant = grant_table_find(&node->grants, call->uid);

    /* Every prepare checks again that the MPS daemon answers. */
    VEC_FOREACH(piece, &grant->pieces) {
        struct card_state *state = node_find_card(node, piece->card);

        if (state && piece->sharing == SHARING_MPS)
            strings_remove(&state->sharing_state.answering, place_uuid(&state->record.card, &piece->place));
    }
    call->started = true;
    call->marks = card_marks_of(node, grant);
    ledger_reconcile_cards(node, grant);
    return OUTCOME_DONE;
}

static enum outcome advance_prepare(struct node_state *node, struct call *call, struct error *err)
{
    if (call->cancelled)
        return error_set(err, "it was unprepared meanwhile");

    enum outcome outcome = call->started ? OUTCOME_DONE : start_prepare(node, call, err);
    struct grant *grant = grant_table_find(&node->grants, call->uid);

    if (outcome != OUTCOME_DONE)
        return outcome;
    if (!grant)
        return error_set(err, "it was unprepared meanwhile");

    VEC_FOREACH(piece, &grant->pieces) {
        enum outcome of_piece = piece->role == ROLE_WORK
                                    ? piece_check(node, grant, piece, &call->marks, call->made_grant, err)
                                    : OUTCOME_DONE;

        if (of_piece == OUTCOME_FAILED)
            return OUTCOME_FAILED;
        if (of_piece == OUTCOME_WAITING)
            outcome = OUTCOME_WAITING;
    }
    if (outcome == OUTCOME_DONE &&
        ((call->made_grant && ledger_mark_foreign(node, grant) && ledger_save(node, grant, err) < 0) ||
         cdi_specs_write(node->specs, grant, err) < 0))
        return error_code(err, REFUSAL_INVALID, "%s", err->message);
    return outcome;
}

static enum outcome advance_unprepare(struct node_state *node, struct call *call, struct error *err)
{
    if (!call->started) {
        const struct grant *grant = grant_table_find(&node->grants, call->uid);

        /* The grant may be lost. While the kubelet waits, its claim stays in the API for the rebuild to
         * read. */
        if (!grant && age_ms(call) < UNPREPARE_TIMEOUT_MS && node->grants.unverified)
            return OUTCOME_WAITING;
        if (grant)
            call->marks = card_marks_of(node, grant);
        if (ledger_remove(node, call->uid, err) < 0)
            return OUTCOME_FAILED;
        call->started = true;
    }
    if (age_ms(call) >= UNPREPARE_TIMEOUT_MS)
        return OUTCOME_DONE;

    VEC_FOREACH(mark, &call->marks) {
        const struct card_state *state = node_find_card(node, mark->card);

        if (state && state->passes <= mark->passes)
            return OUTCOME_WAITING;
    }
    return OUTCOME_DONE;
}

static void call_clear(struct call *call)
{
    card_marks_clear(&call->marks);
    free(call->uid);
}

static void count_call(struct call_stats *stats, int64_t began_us, bool failed)
{
    histogram_observe(&stats->duration, now_us() - began_us);
    stats->failures += failed;
}

static void finish(struct preparer *preparer, struct call *call, const struct error *failure)
{
    struct node_state *node = preparer->node;
    bool prepared = !failure && call->make_grant;
    ERROR(err);

    if (failure && call->made_grant && ledger_remove(node, call->uid, &err) < 0)
        log_error("%s", err.message);
    if (prepared)
        VEC_FOREACH(other, &preparer->calls)
            other->made_grant &= !streq(other->uid, call->uid);
    count_call(call->make_grant ? &preparer->stats.prepares : &preparer->stats.unprepares, call->began_us,
               failure);
    if (call->done)
        call->done(prepared ? grant_table_find(&node->grants, call->uid) : NULL, failure, call->context);
    call_clear(call);
}

/* Returns whether a call has ended, which may let an earlier one go on. */
static bool advance_all(struct preparer *preparer)
{
    bool ended = false;

    for (size_t i = 0; i < preparer->calls.count;) {
        struct call *call = &preparer->calls.items[i];
        ERROR(err);
        enum outcome outcome =
            (call->make_grant ? advance_prepare : advance_unprepare)(preparer->node, call, &err);

        if (outcome == OUTCOME_WAITING && age_ms(call) < PREPARE_TIMEOUT_MS) {
            i++;
            continue;
        }
        if (outcome != OUTCOME_DONE && !err.message)
            error_format(&err, REFUSAL_INVALID, "its card is slow to answer");

        struct call over = *call;

        VEC_REMOVE(&preparer->calls, call);
        finish(preparer, &over, outcome == OUTCOME_DONE ? NULL : &err);
        ended = true;
    }
    return ended;
}

void preparer_advance(void *context)
{
    struct preparer *preparer = context;

    while (advance_all(preparer))
        ;
    if (preparer->calls.count)
        timer_set_by(preparer->recheck, RECHECK_MS);
}

static void begin(struct preparer *preparer, const char *uid, make_grant_fn *make_grant, prepared_fn *done,
                  void *context)
{
    VEC_PUSH(&preparer->calls, {.uid = xstrdup(uid),
                                .make_grant = make_grant,
                                .done = done,
                                .context = context,
                                .began_us = now_us()});
    preparer_advance(preparer);
}

void prepare(struct preparer *preparer, const char *uid, make_grant_fn *make_grant, prepared_fn *done,
             void *context)
{
    begin(preparer, uid, make_grant, done, context);
}

void unprepare(struct preparer *preparer, const char *uid, prepared_fn *done, void *context)
{
    struct grant_table *grants = &preparer->node->grants;

    /* A prepare that the kubelet has given up on must not make the grant afterwards. */
    VEC_FOREACH(call, &preparer->calls)
        call->cancelled |= call->make_grant && streq(call->uid, uid);
    if (grant_table_is_incomplete(grants))
        strings_add_once(&grants->unprepared, uid);
    begin(preparer, uid, NULL, done, context);
}

void preparer_count_failure(struct preparer *preparer, int64_t began_us)
{
    count_call(&preparer->stats.prepares, began_us, true);
}

const struct prepare_stats *preparer_stats(const struct preparer *preparer)
{
    return &preparer->stats;
}

struct preparer *preparer_new(struct node_state *node)
{
    struct preparer *preparer = NEW(struct preparer, .node = node);

    preparer->recheck = timer_new(node->env->loop, preparer_advance, preparer);
    return preparer;
}

void preparer_free(struct preparer *preparer)
{
    ERROR(failure);

    if (!preparer)
        return;
    error_format(&failure, REFUSAL_BUSY, "the node daemon is stopping");
    VEC_FOREACH(call, &preparer->calls) {
        if (call->done)
            call->done(NULL, &failure, call->context);
        call_clear(call);
    }
    VEC_FREE(&preparer->calls);
    timer_free(preparer->recheck);
    free(preparer);
}
