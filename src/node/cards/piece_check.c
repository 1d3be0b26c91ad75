#include "node/cards/piece_check.h"

#include "core/ledger/grant.h"
#include "gpu/gpu.h"
#include "node/cards/ledger_edit.h"

/* How many failed passes a prepare waits for. A device that is in use is likely to become free. */
#define PASSES_MAX 4
#define PASSES_IN_USE_MAX 8

card_marks card_marks_of(const struct node_state *node, const struct grant *grant)
{
    card_marks marks = {0};

    VEC_FOREACH(each, &node->cards) {
        const struct card_state *state = *each;

        if (grant_uses_card(grant, state->record.card.uuid))
            VEC_PUSH(&marks, {xstrdup(state->record.card.uuid), state->readings,
                              state->passes + state->reconciler->busy});
    }
    return marks;
}

void card_marks_clear(card_marks *marks)
{
    VEC_FOREACH(mark, marks)
        free(mark->card);
    VEC_FREE(marks);
}

static struct card_mark *find_mark(const card_marks *marks, const char *card)
{
    VEC_FOREACH(mark, marks)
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

enum outcome piece_check(struct node_state *node, struct grant *grant, struct piece *piece,
                         const card_marks *marks, bool new_grant, struct error *err)
{
    struct card_state *state = node_find_card(node, piece->card);
    struct card_mark *mark = find_mark(marks, piece->card);

    if (!state || !mark)
        return error_code(err, REFUSAL_GONE, "the card of %s is no longer on this node", piece->offer);

    const struct offer *offer = offers_find(&state->offers, piece->offer);
    unsigned passes = state->passes > mark->passes ? state->passes - mark->passes : 0;
    bool fresh = state->readings > mark->readings;

    if (new_grant && offer && offer->overlapped)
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
        node_notify_pods(node->env, grant, true, "SliceForCard",
                         "The card cannot leave MIG mode, so its full-card slice stands in for it");
        piece_use_full_slice(piece, &state->record.card);
        if (ledger_save(node, grant, err) < 0)
            return error_code(err, REFUSAL_INVALID, "%s", err->message);
        mark->passes = state->passes + state->reconciler->busy;
        card_reconcile(state);
        return OUTCOME_WAITING;
    }

    if (state->reconciler->failure.message)
        error_format(err, REFUSAL_INVALID, "%s", state->reconciler->failure.message);
    else if (state->reconciler->busy)
        error_format(err, REFUSAL_INVALID, "gpu-%u is slow to answer", state->record.card.number);
    else
        error_format(err, REFUSAL_INVALID,
                     "gpu-%u cannot be made into %s: its MIG mode or its slices are in the way",
                     state->record.card.number, piece->offer);

    if (state->reconciler->busy || state->reconciler->again)
        return OUTCOME_WAITING;
    if (!state->failed_passes)
        return OUTCOME_FAILED;
    if (state->mode_failures && may_switch_mig(state))
        return OUTCOME_WAITING; /* the switch will soon succeed, or count as blocked */
    return passes < (state->reconciler->failure.code == GPU_IN_USE ? PASSES_IN_USE_MAX : PASSES_MAX)
               ? OUTCOME_WAITING
               : OUTCOME_FAILED;
}
