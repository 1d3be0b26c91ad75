#include "node/state/offer_status.h"

#include "core/api/reservation.h"
#include "core/card/xid.h"
#include "node/state/exact_offers.h"

struct place place_of_offer(const struct offer *offer)
{
    return offer->profile ? (struct place){true, offer->profile->id, offer->start} : (struct place){0};
}

bool offer_survives_rollout(const struct card_state *state, const struct offer *offer)
{
    return offer->profile && card_configs_agree_on_slice(&state->record.config, &state->rollout.wanted,
                                                         offer->profile->id, offer->start);
}

/* Making offers takes a search, so it is done only when the config or the foreign slices have changed. */
static void make_offers(struct card_state *state)
{
    const struct card_record *record = &state->record;
    CLEANUP(text_clear) struct text inputs = {0};
    VEC(struct slice) foreign = {0};

    text_add(&inputs, "others:");
    VEC_FOREACH(slice, &record->card.slices) {
        struct place place = place_of_slice(slice);

        if (record->config.layout == LAYOUT_ON_DEMAND && !record_owns(record, &place)) {
            VEC_PUSH(&foreign, *slice);
            text_add(&inputs, " %u@%u%s", slice->profile_id, slice->start,
                     slice_uuid(&record->card, slice) ? "" : "?");
        }
    }
    if (!streq(inputs.data, state->offers_inputs)) {
        replace_string(&state->offers_inputs, inputs.data);
        offers_clear(&state->offers);
        state->offers = offers_make(&record->card, &record->config);
        offers_respect(&state->offers, &record->card, foreign.items, foreign.count);
    }
    VEC_FREE(&foreign);
}

static const char *why_unhealthy(const struct card_state *state, const struct offer *offer)
{
    const struct card *card = &state->record.card;
    const struct card_history *history = card_state_history(state);
    struct place place = place_of_offer(offer);

    if (state->gone)
        return "unhealthy: the card is gone";
    if (state->node->driver.failure)
        return "unhealthy: there is no driver";
    if (card->failure)
        return "unhealthy: the card cannot be read";
    VEC_FOREACH(fault, &history->faults)
        if (places_overlap(card, &fault->place, &place) && (fault->confirmed || xid_is_known(fault->xid)))
            return "unhealthy: a fatal Xid";
    VEC_FOREACH(fault, &history->faults)
        if (places_overlap(card, &fault->place, &place))
            return "unhealthy: " UNKNOWN_XID;
    /* If a fault is on record, its place says which offers are affected. */
    return card->needs_recovery && !history->faults.count ? "unhealthy: the driver asks for a reset" : NULL;
}

bool offer_is_healthy(const struct card_state *state, const struct offer *offer)
{
    return !why_unhealthy(state, offer);
}

static bool is_granted(const struct card_state *state, const struct place *place)
{
    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (streq(piece->card, state->record.card.uuid) && place_equal(&piece->place, place))
                return true;
    return false;
}

static bool overlaps_stuck_slice(const struct card_state *state, const struct place *place)
{
    const struct card_record *record = &state->record;

    VEC_FOREACH(cut, &record->cuts)
        if (!place_equal(cut, place) && places_overlap(&record->card, cut, place) && !is_granted(state, cut))
            return true;
    return false;
}

static bool is_reserved(const struct card_state *state)
{
    CLEANUP_FREE char *card = xasprintf("gpu-%u", state->record.card.number);

    VEC_FOREACH(device, &state->node->reserved)
        if (device_is_of_card(*device, card))
            return true;
    return false;
}

/* Why an offer takes no new claims for now. A claim that already has it can still be prepared. */
static const char *why_paused(const struct card_state *state, const struct offer *offer)
{
    const struct card_record *record = &state->record;
    struct place place = place_of_offer(offer);

    if (card_waits_for_nvlink(state))
        return "its NVLink fabric is not ready";
    if (state->rollout.closed_at && !offer_survives_rollout(state, offer))
        return "the policy is changing";
    if (offer->profile && needs_mig_trial(record, card_reset_status(state)))
        return "MIG mode has yet to be tried";
    if (card_config_slice(&record->config, place.profile_id, place.start) &&
        !place_uuid(&record->card, &place))
        return "the slice is not there";
    if (card_is_stuck(state) && overlaps_stuck_slice(state, &place))
        return "overlaps a slice that cannot be destroyed yet";
    return NULL;
}

/* Returns false if a grant has an offer that is no longer made, as after the card's record was lost. */
static bool mark_held(struct card_state *state)
{
    bool all_known = true;

    VEC_FOREACH(offer, &state->offers.list)
        offer->held = false;
    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces) {
            if (piece->role != ROLE_WORK || !streq(piece->card, state->record.card.uuid))
                continue;

            struct offer *offer = offers_find(&state->offers, piece->offer);

            if (offer)
                offer->held = true;
            all_known &= offer != NULL;
        }
    return all_known;
}

void offer_status_update(struct card_state *state)
{
    make_offers(state);
    exact_offers_update(state);

    bool accounted = mark_held(state), reserved = is_reserved(state);

    VEC_FOREACH(offer, &state->offers.list) {
        if (offer->overlapped)
            continue;
        offer->closed = why_unhealthy(state, offer);
        if (!offer->closed && !accounted)
            offer->closed = "a pod holds a piece of an earlier policy";
        offer->unusable = offer->closed || (state->drained && state->node->driver.closed_for_drain);
        if (!offer->closed && state->drained)
            offer->closed = "drained";
        if (!offer->closed)
            offer->closed = why_paused(state, offer);
        if (!offer->closed && reserved)
            offer->closed = CLOSED_FOR_RESERVATION;
    }
}
