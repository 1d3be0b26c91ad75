#include "node/cards/prepare.h"

#include "base/file.h"
#include "base/log.h"
#include "core/ledger/grant.h"
#include "gpu/gpu.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/offer_status.h"
#include "node/state/restore.h"
#include "node/state/store.h"

/* The kubelet gives up on a call after 45 s, and is slow to make another. So a call outwaits what passes. */
#define PATIENCE_MS 40000
#define NO_DRIVER_PATIENCE_MS 5000
#define UNPREPARE_PATIENCE_MS 15000
#define PASSES_MAX 4
#define PASSES_IN_USE_MAX 8

/* Where a card's steward stood when the ledger changed. */
struct mark {
    char *card;
    unsigned readings, passes;
};

struct call {
    char *uid;
    admit_fn *admit; /* NULL in an unprepare */
    prepared_fn *done;
    void *context;
    int64_t began_us;
    bool started;    /* the ledger has been changed */
    bool made_grant; /* by this call, and no other has succeeded on it */
    VEC(struct mark) marks;
};

struct preparations {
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
    VEC_FOREACH(each, &node->stewards) {
        struct steward *steward = *each;

        if (!grant_uses_card(grant, steward->record.card.uuid))
            continue;
        if (call)
            VEC_PUSH(&call->marks, {xstrdup(steward->record.card.uuid), steward->readings,
                                    steward->passes + steward->busy});
        closures_update(steward);
        steward_wake(steward);
    }
    review_soon(node);
}

/* Returns whether that changed the grant. */
static bool note_foreign(const struct node *node, struct grant *grant)
{
    bool changed = false;

    VEC_FOREACH(piece, &grant->pieces) {
        const struct steward *steward = node_steward(node, piece->card);
        bool foreign = steward && piece->place.sliced && !record_owns(&steward->record, &piece->place) &&
                       card_slice(&steward->record.card, piece->place.profile_id, piece->place.start);

        changed |= piece->foreign != foreign;
        piece->foreign = foreign;
    }
    return changed;
}

static int save(struct node *node, const struct grant *grant, struct error *err)
{
    return store_write(node->store, SHELF_GRANTS, grant->uid, grant_fields, grant, err);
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
    if (specs_remove(node->specs, uid, err) < 0 || store_remove(node->store, SHELF_GRANTS, uid, err) < 0)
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
    VEC_FOREACH(steward, &node->stewards)
        if ((*steward)->busy &&
            ((*steward)->record.card.failure || needs_trial(&(*steward)->record, steward_reset(*steward))))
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
        return age_ms(call) < NO_DRIVER_PATIENCE_MS ? OUTCOME_WAITING : OUTCOME_FAILED;
    }
    if (!node_grant(node, call->uid)) {
        CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
        CLEANUP(grant_clear) struct grant grant = {0};

        if (call->admit(&catalog, &grant, call->context, err) < 0)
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
        struct steward *steward = node_steward(node, piece->card);

        if (steward && piece->sharing == SHARING_MPS)
            strings_remove(&steward->sharing_state.answering,
                           place_uuid(&steward->record.card, &piece->place));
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

static bool may_switch_mig(const struct steward *steward)
{
    return card_config_may_switch_mig(&steward->record.config, &steward->record.card,
                                      steward_reset(steward) == RESET_REFUSED);
}

/* While MIG mode cannot be left, the full-card slice is the nearest thing to the card. */
static bool needs_stand_in(const struct steward *steward, const struct piece *piece)
{
    const struct card_record *record = &steward->record;
    const struct profile *full = card_full_profile(&record->card);

    if (piece->place.sliced || record->card.mig != MIG_ON || !full)
        return false;
    if (card_slice(&record->card, full->id, 0) && !record_owns(record, &(struct place){true, full->id, 0}))
        return true;
    return !record->card.slices.count && piece->sharing != SHARING_MPS && !may_switch_mig(steward);
}

static enum outcome check_piece(struct node *node, struct call *call, struct grant *grant,
                                struct piece *piece, struct error *err)
{
    struct steward *steward = node_steward(node, piece->card);
    struct mark *mark = mark_of(call, piece->card);

    if (!steward || !mark)
        return error_code(err, REFUSAL_GONE, "the card of %s is no longer on this node", piece->offer);

    const struct offer *offer = offers_find(&steward->offers, piece->offer);
    unsigned passes = steward->passes > mark->passes ? steward->passes - mark->passes : 0;
    bool fresh = steward->readings > mark->readings;

    if (call->made_grant && offer && offer->overlapped)
        return error_code(err, REFUSAL_GONE, "%s is closed: %s", offer->name, offer->closed);
    /* After a reboot, the claims of pods that ran before are prepared while Fabric Manager is starting. */
    if (steward_waits_for_nvlink(steward)) {
        error_format(err, REFUSAL_BUSY, "the NVLink fabric of gpu-%u is not ready, so CUDA could not start",
                     steward->record.card.number);
        return OUTCOME_WAITING;
    }
    if (fresh && piece_is_ready(piece, &steward->record, &steward->sharing_state))
        return OUTCOME_DONE;

    if (fresh && piece->place.sliced && steward->record.card.mig == MIG_OFF && !may_switch_mig(steward))
        return error_code(err, REFUSAL_GONE, "gpu-%u cannot enter MIG mode", steward->record.card.number);
    if (fresh && needs_stand_in(steward, piece)) {
        node_tell_pods(node, grant, true, "SliceForCard",
                       "The card cannot leave MIG mode, so its full-card slice stands in for it");
        piece_use_full_slice(piece, &steward->record.card);
        if (save(node, grant, err) < 0)
            return error_code(err, REFUSAL_INVALID, "%s", err->message);
        mark->passes = steward->passes + steward->busy;
        steward_wake(steward);
        return OUTCOME_WAITING;
    }

    if (steward->failure.message)
        error_format(err, REFUSAL_INVALID, "%s", steward->failure.message);
    else if (steward->busy)
        error_format(err, REFUSAL_INVALID, "gpu-%u is slow to answer", steward->record.card.number);
    else
        error_format(err, REFUSAL_INVALID,
                     "gpu-%u cannot be made into %s: its MIG mode or its slices are in the way",
                     steward->record.card.number, piece->offer);

    if (steward->busy || steward->again)
        return OUTCOME_WAITING;
    if (!steward->failed_passes)
        return OUTCOME_FAILED;
    if (steward->mode_failures && may_switch_mig(steward))
        return OUTCOME_WAITING; /* soon the mode changes, or counts as blocked */
    return passes < (steward->failure.code == GPU_IN_USE ? PASSES_IN_USE_MAX : PASSES_MAX) ? OUTCOME_WAITING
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
         specs_write(node->specs, grant, err) < 0))
        return error_code(err, REFUSAL_INVALID, "%s", err->message);
    return outcome;
}

static enum outcome advance_unprepare(struct node *node, struct call *call, struct error *err)
{
    if (!call->started && strike(node, call->uid, call, err) < 0)
        return OUTCOME_FAILED;
    call->started = true;
    if (age_ms(call) >= UNPREPARE_PATIENCE_MS)
        return OUTCOME_DONE;

    VEC_FOREACH(mark, &call->marks) {
        const struct steward *steward = node_steward(node, mark->card);

        if (steward && steward->passes <= mark->passes)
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
    if (!failure && call->admit)
        VEC_FOREACH(other, &node->preparations->calls)
            other->made_grant &= !streq(other->uid, call->uid);
    histogram_observe(call->admit ? &node->prepares : &node->unprepares, now_us() - call->began_us);
    *(call->admit ? &node->failed_prepares : &node->failed_unprepares) += failure != NULL;
    if (call->done)
        call->done(failure || !call->admit ? NULL : node_grant(node, call->uid), failure, call->context);
    call_clear(call);
}

/* Returns whether a call has ended, which may let an earlier one go on. */
static bool advance_all(struct node *node)
{
    struct preparations *preparations = node->preparations;
    bool ended = false;

    for (size_t i = 0; i < preparations->calls.count;) {
        struct call *call = &preparations->calls.items[i];
        ERROR(err);
        enum outcome outcome = (call->admit ? advance_prepare : advance_unprepare)(node, call, &err);

        if (outcome == OUTCOME_WAITING && age_ms(call) < PATIENCE_MS) {
            i++;
            continue;
        }
        if (outcome != OUTCOME_DONE && !err.message)
            error_format(&err, REFUSAL_INVALID, "its card is slow to answer");

        struct call over = *call;

        VEC_REMOVE(&preparations->calls, call);
        finish(node, &over, outcome == OUTCOME_DONE ? NULL : &err);
        ended = true;
    }
    return ended;
}

void preparations_advance(struct node *node)
{
    while (advance_all(node))
        ;
    if (node->preparations->calls.count)
        timer_set_by(node->preparations->deadline, 500);
}

static void on_deadline(void *node)
{
    preparations_advance(node);
}

static void begin(struct node *node, const char *uid, admit_fn *admit, prepared_fn *done, void *context)
{
    VEC_PUSH(&node->preparations->calls,
             {.uid = xstrdup(uid), .admit = admit, .done = done, .context = context, .began_us = now_us()});
    preparations_advance(node);
}

void prepare(struct node *node, const char *uid, admit_fn *admit, prepared_fn *done, void *context)
{
    begin(node, uid, admit, done, context);
}

void unprepare(struct node *node, const char *uid, prepared_fn *done, void *context)
{
    /* A prepare that the kubelet has given up on must not make the grant afterwards. */
    VEC_FOREACH(call, &node->preparations->calls)
        call->started |= streq(call->uid, uid);
    if (strings_contain(&node->lost_grants, uid))
        strings_add_once(&node->preparations->unprepared, uid);
    begin(node, uid, NULL, done, context);
}

int prepare_adopt(struct node *node, struct grant *grant, struct error *err)
{
    if (strings_contain(&node->preparations->unprepared, grant->uid) || node_grant(node, grant->uid))
        return 0;
    if (strings_contain(&node->lost_grants, grant->uid))
        restore_lost_grant(node, grant);
    if (enter(node, grant, err) < 0)
        return -1;
    touch_cards(node, node->grants.items[node->grants.count - 1], NULL);
    return 0;
}

void prepare_forget_lost(struct node *node)
{
    CLEANUP(strings_clear) strings lost = TAKE(node->lost_grants);
    ERROR(err);

    VEC_FOREACH(uid, &lost)
        if (!node_grant(node, *uid) && specs_remove(node->specs, *uid, &err) < 0)
            log_error("%s", err.message);
    strings_clear(&node->preparations->unprepared);
    VEC_FOREACH(steward, &node->stewards)
        steward_wake(*steward);
    review_now(node);
}

struct preparations *preparations_new(struct node *node)
{
    return NEW(struct preparations, .deadline = timer_new(node->loop, on_deadline, node));
}

void preparations_free(struct preparations *preparations)
{
    ERROR(failure);

    if (!preparations)
        return;
    error_format(&failure, REFUSAL_BUSY, "the node daemon is stopping");
    VEC_FOREACH(call, &preparations->calls) {
        if (call->done)
            call->done(NULL, &failure, call->context);
        call_clear(call);
    }
    VEC_FREE(&preparations->calls);
    strings_clear(&preparations->unprepared);
    timer_free(preparations->deadline);
    free(preparations);
}
