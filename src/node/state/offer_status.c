#include "node/state/offer_status.h"

struct place place_of_offer(const struct offer *offer)
{
    return offer->profile ? (struct place){true, offer->profile->id, offer->start} : (struct place){0};
}

bool steward_is_changing(const struct steward *steward)
{
    return steward->change.decided && !card_config_equal(&steward->record.config, &steward->change.wanted);
}

bool offer_outlasts_change(const struct steward *steward, const struct offer *offer, bool changing)
{
    return !changing ||
           (offer->profile && card_configs_agree_on_slice(&steward->record.config, &steward->change.wanted,
                                                          offer->profile->id, offer->start));
}

/* Making offers takes a search, so it is done only when the plan or the slices of others have changed. */
static void make_offers(struct steward *steward)
{
    const struct card_record *record = &steward->record;
    CLEANUP(text_clear) struct text basis = {0};
    VEC(struct slice) foreign = {0};

    text_add(&basis, "others:");
    VEC_FOREACH(slice, &record->card.slices) {
        struct place place = place_of_slice(slice);

        if (record->config.layout == LAYOUT_ON_DEMAND && !record_owns(record, &place)) {
            VEC_PUSH(&foreign, *slice);
            text_add(&basis, " %u@%u%s", slice->profile_id, slice->start,
                     slice_uuid(&record->card, slice) ? "" : "?");
        }
    }
    if (!streq(basis.data, steward->offers_basis)) {
        replace_string(&steward->offers_basis, basis.data);
        offers_clear(&steward->offers);
        steward->offers = offers_make(&record->card, &record->config);
        offers_respect(&steward->offers, &record->card, foreign.items, foreign.count);
    }
    VEC_FREE(&foreign);
}

static const char *why_unhealthy(const struct steward *steward, const struct offer *offer)
{
    const struct card *card = &steward->record.card;
    const struct card_history *history = steward_history(steward);
    struct place place = place_of_offer(offer);

    if (steward->gone)
        return "unhealthy: the card is gone";
    if (steward->node->no_driver)
        return "unhealthy: there is no driver";
    if (card->failure)
        return "unhealthy: the card cannot be read";
    VEC_FOREACH(fault, &history->faults)
        if (places_overlap(card, &fault->place, &place))
            return "unhealthy: a fatal Xid";
    /* With a fault on record, that says how much of the card is touched. */
    return card->needs_recovery && !history->faults.count ? "unhealthy: the driver asks for a reset" : NULL;
}

bool offer_is_healthy(const struct steward *steward, const struct offer *offer)
{
    return !why_unhealthy(steward, offer);
}

static bool is_granted(const struct steward *steward, const struct place *place)
{
    VEC_FOREACH(grant, &steward->node->grants)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (streq(piece->card, steward->record.card.uuid) && place_equal(&piece->place, place))
                return true;
    return false;
}

static bool meets_stuck_slice(const struct steward *steward, const struct place *place)
{
    const struct card_record *record = &steward->record;

    VEC_FOREACH(cut, &record->cuts)
        if (!place_equal(cut, place) && places_overlap(&record->card, cut, place) &&
            !is_granted(steward, cut))
            return true;
    return false;
}

/* Why an offer takes no new claims, although one that already has it is served. */
static const char *why_paused(const struct steward *steward, const struct offer *offer, bool changing)
{
    const struct card_record *record = &steward->record;
    struct place place = place_of_offer(offer);

    if (steward_waits_for_nvlink(steward))
        return "its NVLink fabric is not ready";
    if (!offer_outlasts_change(steward, offer, changing))
        return "the policy is changing";
    if (offer->profile && needs_trial(record, steward_reset(steward)))
        return "MIG mode has yet to be tried";
    if (card_config_slice(&record->config, place.profile_id, place.start) &&
        !place_uuid(&record->card, &place))
        return "the slice is not there";
    if (steward_is_stuck(steward) && meets_stuck_slice(steward, &place))
        return "overlaps a slice that cannot be destroyed yet";
    return NULL;
}

/* Returns false if a grant has an offer that is no longer made, as after the card's record was lost. */
static bool mark_held(struct steward *steward)
{
    bool all_known = true;

    VEC_FOREACH(offer, &steward->offers.list)
        offer->held = false;
    VEC_FOREACH(grant, &steward->node->grants)
        VEC_FOREACH(piece, &(*grant)->pieces) {
            if (piece->role != ROLE_WORK || !streq(piece->card, steward->record.card.uuid))
                continue;

            struct offer *offer = offers_find(&steward->offers, piece->offer);

            if (offer)
                offer->held = true;
            all_known &= offer != NULL;
        }
    return all_known;
}

void closures_update(struct steward *steward)
{
    bool changing = steward->change.closed_at;

    make_offers(steward);

    bool accounted = mark_held(steward);

    VEC_FOREACH(offer, &steward->offers.list) {
        if (offer->overlapped)
            continue;
        offer->closed = why_unhealthy(steward, offer);
        if (!offer->closed && !accounted)
            offer->closed = "a pod holds a piece of an earlier policy";
        offer->unusable = offer->closed || (steward->drained && steward->node->let_go);
        if (!offer->closed && steward->drained)
            offer->closed = "drained";
        if (!offer->closed)
            offer->closed = why_paused(steward, offer, changing);
    }
}
