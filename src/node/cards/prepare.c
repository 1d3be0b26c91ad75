#include "node/cards/prepare.h"

#include "base/file.h"
#include "base/log.h"
#include "core/ledger/grant.h"
#include "gpu/gpu.h"
#include "node/cards/restore.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

/* The kubelet gives up on a call after 45 s, and is slow to make another. So a call outwaits what passes. */
#define PREPARE_TIMEOUT_MS 40000
#define NO_DRIVER_TIMEOUT_MS 5000
#define UNPREPARE_TIMEOUT_MS 15000
#define PASSES_MAX 4
#define PASSES_IN_USE_MAX 8

/* Where a card's steward stood when the ledger changed. */
struct mark {
    char *card;
    unsigned readings, passes;
};

struct call {
    char *uid;
    make_grant_fn *make_grant; /* NULL in an unprepare */
    prepared_fn *done;
    void *context;
    int64_t began_us;
    bool started;    /* the ledger has been changed */
    bool made_grant; /* by this call, and no other has succeeded on it */
    VEC(struct mark) marks;
};

struct preparer {
    VEC(struct call) calls;
    struct timer *deadline;
    strings unprepared; /* lost grants that are not to be rebuilt after all */
};

enum outcome {
    OUTCOME_FAILED = -1,
    OUTCOME_WAITING,
    OUTCOME_DONE,
};

static int64_t age_ms(const struct call *call)
{
    return (now_us() - call->began_us) / 1000;
}

static void touch_cards(struct node *node, const struct grant *grant, struct call *call)
{
    VEC_FOREACH(each, &node->cards) {
        struct card_state *state = *each;

        if (!grant_uses_card(grant, state->record.card.uuid))
            continue;
        if (call)
            VEC_PUSH(&call->marks,
                     {xstrdup(state->record.card.uuid), state->readings, state->passes + state->busy});
        offer_status_update(state);
        card_reconcile(state);
    }
    review_soon(node);
}

/* Returns whether that changed the grant. */
static bool note_foreign(const struct node *node, struct grant *grant)
{
    bool changed = false;

    VEC_FOREACH(piece, &grant->pieces) {
        const struct card_state *state = node_find_card(node, piece->card);
        bool foreign = state && piece->place.sliced && !record_owns(&state->record, &piece->place) &&
                       card_slice(&state->record.card, piece->place.profile_id, piece->place.start);

        changed |= piece->foreign != foreign;
        piece->foreign = foreign;
    }
    return changed;
}

static int save(struct node *node, const struct grant *grant, struct error *err)
{
    return store_write(node->store, STORE_GRANTS, grant->uid, grant_fields, grant, err);
}

static int enter(struct node *node, struct grant *grant, struct error *err)
{
    note_foreign(node, grant);
    if (save(node, grant, err) < 0)
        return -1;

    struct grant taken = TAKE(*grant);

    VEC_PUSH(&node->grants, xmemdup(&taken, sizeof(taken)));
    return 0;
}

/* The spec goes first: a spec without a grant would be taken for a grant that was lost. */
static int strike(struct node *node, const char *uid, struct call *call, struct error *err)
{
    if (cdi_specs_remove(node->specs, uid, err) < 0 || store_remove(node->store, STORE_GRANTS, uid, err) < 0)
        return -1;
    VEC_FOREACH(entry, &node->grants) {
        struct grant *grant = *entry;

        if (streq(grant->uid, uid)) {
            VEC_REMOVE(&node->grants, entry);
            touch_cards(node, grant, call);
            grant_clear(grant);
            free(grant);
            break;
        }
    }
    return 0;
}

/* Whether a card may be about to make or to open offers, as just after a reboot or a return of the driver. */
static bool offers_are_coming(const struct node *node)
{
    VEC_FOREACH(state, &node->cards)
        if ((*state)->busy &&
            ((*state)->record.card.failure || needs_mig_trial(&(*state)->record, card_reset_status(*state))))
            return true;
    return false;
}

static enum outcome start_prepare(struct node *node, struct call *call, struct error *err)
{
    if (!node->revision || node->lost_grants.count) {
        error_format(err, REFUSAL_BUSY, "the node daemon is still starting");
        return OUTCOME_WAITING;
    }
    if (node->no_driver) {
        error_format(err, REFUSAL_INVALID, "there is no working driver: %s", node->no_driver);
        return age_ms(call) < NO_DRIVER_TIMEOUT_MS ? OUTCOME_WAITING : OUTCOME_FAILED;
    }
    if (!node_grant(node, call->uid)) {
        CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
        CLEANUP(grant_clear) struct grant grant = {0};

        if (call->make_grant(&catalog, &grant, call->context, err) < 0)
            return err->code == REFUSAL_BUSY || (err->code == REFUSAL_GONE && offers_are_coming(node))
                       ? OUTCOME_WAITING
                       : OUTCOME_FAILED;
        if (enter(node, &grant, err) < 0)
            return error_code(err, REFUSAL_INVALID, "%s", err->message);
        call->made_grant = true;
    }

    const struct grant *grant = node_grant(node, call->uid);

    /* Every prepare hears from the MPS daemon afresh. */
    VEC_FOREACH(piece, &grant->pieces) {
        struct card_state *state = node_find_card(node, piece->card);

        if (state && piece->sharing == SHARING_MPS)
            strings_remove(&state->sharing_state.answering, place_uuid(&state->record.card, &piece->place));
    }
    call->started = true;
    touch_cards(node, grant, call);
    return OUTCOME_DONE;
}

static struct mark *mark_of(const struct call *call, const char *card)
{
    VEC_FOREACH(mark, &call->marks)
        if (streq(mark->card, card))
            return mark;
    return NULL;
}

static bool may_switch_mig(const struct card_state *state)
{
    return card_config_may_switch_mig(&state->record.config, &state->record.card,
                                      card_reset_status(state) == RESET_REFUSED);
}

/* While MIG mode cannot be left, the full-card slice is the nearest thing to the card. */
static bool needs_full_slice(const struct card_state *state, const struct piece *piece)
{
    const struct card_record *record = &state->record;
    const struct profile *full = card_full_profile(&record->card);

    if (piece->place.sliced || record->card.mig != MIG_ON || !full)
        return false;
    if (card_slice(&record->card, full->id, 0) && !record_owns(record, &(struct place){true, full->id, 0}))
        return true;
    return !record->card.slices.count && piece->sharing != SHARING_MPS && !may_switch_mig(state);
}

static enum outcome check_piece(struct node *node, struct call *call, struct grant *grant,
                                struct piece *piece, struct error *err)
{
    struct card_state *state = node_find_card(node, piece->card);
    struct mark *mark = mark_of(call, piece->card);

    if (!state || !mark)
        return error_code(err, REFUSAL_GONE, "the card of %s is no longer on this node", piece->offer);

    const struct offer *offer = offers_find(&state->offers, piece->offer);
    unsigned passes = state->passes > mark->passes ? state->passes - mark->passes : 0;
    bool fresh = state->readings > mark->readings;

    if (call->made_grant && offer && offer->overlapped)
        return error_code(err, REFUSAL_GONE, "%s is closed: %s", offer->name, offer->closed);
    /* After a reboot, the claims of pods that ran before are prepared while Fabric Manager is starting. */
    if (card_waits_for_nvlink(state)) {
        error_format(err, REFUSAL_BUSY, "the NVLink fabric of gpu-%u is not ready, so CUDA could not start",
                     state->record.card.number);
        return OUTCOME_WAITING;
    }
    if (fresh && piece_is_ready(piece, &state->record, &state->sharing_state))
        return OUTCOME_DONE;

    if (fresh && piece->place.sliced && state->record.card.mig == MIG_OFF && !may_switch_mig(state))
        return error_code(err, REFUSAL_GONE, "gpu-%u cannot enter MIG mode", state->record.card.number);
    if (fresh && needs_full_slice(state, piece)) {
        node_notify_pods(node, grant, true, "SliceForCard",
                         "The card cannot leave MIG mode, so its full-card slice stands in for it");
        piece_use_full_slice(piece, &state->record.card);
        if (save(node, grant, err) < 0)
            return error_code(err, REFUSAL_INVALID, "%s", err->message);
        mark->passes = state->passes + state->busy;
        card_reconcile(state);
        return OUTCOME_WAITING;
    }

    if (state->failure.message)
        error_format(err, REFUSAL_INVALID, "%s", state->failure.message);
    else if (state->busy)
        error_format(err, REFUSAL_INVALID, "gpu-%u is slow to answer", state->record.card.number);
    else
        error_format(err, REFUSAL_INVALID,
                     "gpu-%u cannot be made into %s: its MIG mode or its slices are in the way",
                     state->record.card.number, piece->offer);

    if (state->busy || state->again)
        return OUTCOME_WAITING;
    if (!state->failed_passes)
        return OUTCOME_FAILED;
    if (state->mode_failures && may_switch_mig(state))
        return OUTCOME_WAITING; /* soon the mode changes, or counts as blocked */
    return passes < (state->failure.code == GPU_IN_USE ? PASSES_IN_USE_MAX : PASSES_MAX) ? OUTCOME_WAITING
                                                                                         : OUTCOME_FAILED;
}

static enum outcome advance_prepare(struct node *node, struct call *call, struct error *err)
{
    enum outcome outcome = call->started ? OUTCOME_DONE : start_prepare(node, call, err);
    struct grant *grant = node_grant(node, call->uid);

    if (outcome != OUTCOME_DONE)
        return outcome;
    if (!grant)
        return error_set(err, "it was unprepared meanwhile");

    VEC_FOREACH(piece, &grant->pieces) {
        enum outcome of_piece =
            piece->role == ROLE_WORK ? check_piece(node, call, grant, piece, err) : OUTCOME_DONE;

        if (of_piece == OUTCOME_FAILED)
            return OUTCOME_FAILED;
        if (of_piece == OUTCOME_WAITING)
            outcome = OUTCOME_WAITING;
    }
    if (outcome == OUTCOME_DONE &&
        ((call->made_grant && note_foreign(node, grant) && save(node, grant, err) < 0) ||
         cdi_specs_write(node->specs, grant, err) < 0))
        return error_code(err, REFUSAL_INVALID, "%s", err->message);
    return outcome;
}

static enum outcome advance_unprepare(struct node *node, struct call *call, struct error *err)
{
    if (!call->started && strike(node, call->uid, call, err) < 0)
        return OUTCOME_FAILED;
    call->started = true;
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
    VEC_FOREACH(mark, &call->marks)
        free(mark->card);
    VEC_FREE(&call->marks);
    free(call->uid);
}

static void finish(struct node *node, struct call *call, const struct error *failure)
{
    ERROR(err);

    if (failure && call->made_grant && strike(node, call->uid, NULL, &err) < 0)
        log_error("%s", err.message);
    if (!failure && call->make_grant)
        VEC_FOREACH(other, &node->preparer->calls)
            other->made_grant &= !streq(other->uid, call->uid);
    histogram_observe(call->make_grant ? &node->prepares : &node->unprepares, now_us() - call->began_us);
    *(call->make_grant ? &node->failed_prepares : &node->failed_unprepares) += failure != NULL;
    if (call->done)
        call->done(failure || !call->make_grant ? NULL : node_grant(node, call->uid), failure, call->context);
    call_clear(call);
}

/* Returns whether a call has ended, which may let an earlier one go on. */
static bool advance_all(struct node *node)
{
    struct preparer *preparer = node->preparer;
    bool ended = false;

    for (size_t i = 0; i < preparer->calls.count;) {
        struct call *call = &preparer->calls.items[i];
        ERROR(err);
        enum outcome outcome = (call->make_grant ? advance_prepare : advance_unprepare)(node, call, &err);

        if (outcome == OUTCOME_WAITING && age_ms(call) < PREPARE_TIMEOUT_MS) {
            i++;
            continue;
        }
        if (outcome != OUTCOME_DONE && !err.message)
            error_format(&err, REFUSAL_INVALID, "its card is slow to answer");

        struct call over = *call;

        VEC_REMOVE(&preparer->calls, call);
        finish(node, &over, outcome == OUTCOME_DONE ? NULL : &err);
        ended = true;
    }
    return ended;
}

void preparer_advance(struct node *node)
{
    while (advance_all(node))
        ;
    if (node->preparer->calls.count)
        timer_set_by(node->preparer->deadline, 500);
}

static void on_deadline(void *node)
{
    preparer_advance(node);
}

static void begin(struct node *node, const char *uid, make_grant_fn *make_grant, prepared_fn *done,
                  void *context)
{
    VEC_PUSH(&node->preparer->calls, {.uid = xstrdup(uid),
                                      .make_grant = make_grant,
                                      .done = done,
                                      .context = context,
                                      .began_us = now_us()});
    preparer_advance(node);
}

void prepare(struct node *node, const char *uid, make_grant_fn *make_grant, prepared_fn *done, void *context)
{
    begin(node, uid, make_grant, done, context);
}

void unprepare(struct node *node, const char *uid, prepared_fn *done, void *context)
{
    /* A prepare that the kubelet has given up on must not make the grant afterwards. */
    VEC_FOREACH(call, &node->preparer->calls)
        call->started |= streq(call->uid, uid);
    if (strings_contain(&node->lost_grants, uid))
        strings_add_once(&node->preparer->unprepared, uid);
    begin(node, uid, NULL, done, context);
}

int ledger_adopt(struct node *node, struct grant *grant, struct error *err)
{
    if (strings_contain(&node->preparer->unprepared, grant->uid) || node_grant(node, grant->uid))
        return 0;
    if (strings_contain(&node->lost_grants, grant->uid))
        restore_lost_grant(node, grant);
    if (enter(node, grant, err) < 0)
        return -1;
    touch_cards(node, node->grants.items[node->grants.count - 1], NULL);
    return 0;
}

void ledger_end_rebuild(struct node *node)
{
    CLEANUP(strings_clear) strings lost = TAKE(node->lost_grants);
    ERROR(err);

    VEC_FOREACH(uid, &lost)
        if (!node_grant(node, *uid) && cdi_specs_remove(node->specs, *uid, &err) < 0)
            log_error("%s", err.message);
    strings_clear(&node->preparer->unprepared);
    VEC_FOREACH(state, &node->cards)
        card_reconcile(*state);
    review_now(node);
}

struct preparer *preparer_new(struct node *node)
{
    return NEW(struct preparer, .deadline = timer_new(node->loop, on_deadline, node));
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
    strings_clear(&preparer->unprepared);
    timer_free(preparer->deadline);
    free(preparer);
}
