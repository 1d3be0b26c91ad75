#include "node/state/exact_offers.h"

#include "core/fabric/protocol.h"
#include "core/offer/exact_share.h"

#include <sys/param.h>

#define WITHDRAW_DELAY_MS 20000

bool card_takes_share_orders(const struct card_state *state)
{
    return !card_is_fabric(&state->record.card) && exact_source_of(&state->offers).eighth;
}

static strings wanted_shares(const struct card_state *state, const char *card)
{
    share_orders orders = {0};

    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->offer && streq(piece->card, state->record.card.uuid))
                VEC_PUSH(&orders, {.name = piece->offer, .taken = true});
    VEC_FOREACH(device, &state->node->reserved)
        VEC_PUSH(&orders, {.name = *device, .taken = true});
    VEC_FOREACH(order, &state->node->orders.list)
        VEC_PUSH(&orders, *order);

    strings names = share_orders_choose(&orders, card, &state->offers);

    VEC_FREE(&orders);
    return names;
}

static bool withdrawal_is_due(struct card_state *state)
{
    const struct node_env *env = state->node->env;
    int64_t now = now_ms();

    if (!state->withdraw_at)
        state->withdraw_at = now + MIN(WITHDRAW_DELAY_MS, env->options->collect_ms);
    if (now < state->withdraw_at)
        trigger_within(env->reconcile, state->withdraw_at - now);
    return now >= state->withdraw_at;
}

void exact_offers_update(struct card_state *state)
{
    if (!card_takes_share_orders(state))
        return;

    CLEANUP_FREE char *card = xasprintf("gpu-%u", state->record.card.number);
    CLEANUP(strings_clear) strings wanted = wanted_shares(state, card);
    bool missing = false, unneeded = false;

    VEC_FOREACH(name, &wanted)
        missing |= !offers_find(&state->offers, *name);
    VEC_FOREACH(offer, &state->offers.list)
        unneeded |= offer->exact && !strings_contain(&wanted, offer->name);
    if (!missing && unneeded && !withdrawal_is_due(state))
        return;
    state->withdraw_at = 0;
    if (missing || unneeded) {
        share_orders_apply(&wanted, card, &state->offers);
        trigger_now(state->node->env->reconcile);
    }
}
