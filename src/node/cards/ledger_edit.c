#include "node/cards/ledger_edit.h"

#include "base/log.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/restore.h"
#include "node/state/cdi_specs.h"
#include "node/state/offer_status.h"
#include "node/state/store.h"

void ledger_reconcile_cards(struct node_state *node, const struct grant *grant)
{
    VEC_FOREACH(state, &node->cards)
        if (grant_uses_card(grant, (*state)->record.card.uuid)) {
            offer_status_update(*state);
            card_reconcile(*state);
        }
    trigger_soon(node->env->reconcile);
}

bool ledger_mark_foreign(const struct node_state *node, struct grant *grant)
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

int ledger_save(const struct node_state *node, const struct grant *grant, struct error *err)
{
    return store_write(node->env->store, STORE_GRANTS, grant->uid, grant_fields, grant, err);
}

int ledger_add(struct node_state *node, struct grant *grant, struct error *err)
{
    ledger_mark_foreign(node, grant);
    if (ledger_save(node, grant, err) < 0)
        return -1;

    struct grant taken = TAKE(*grant);

    VEC_PUSH(&node->grants.list, xmemdup(&taken, sizeof(taken)));
    return 0;
}

/* The spec is removed first, since after a crash a spec without a grant is taken for a lost grant. */
int ledger_remove(struct node_state *node, const char *uid, struct error *err)
{
    if (cdi_specs_remove(node->specs, uid, err) < 0 ||
        store_remove(node->env->store, STORE_GRANTS, uid, err) < 0)
        return -1;
    VEC_FOREACH(entry, &node->grants.list) {
        struct grant *grant = *entry;

        if (streq(grant->uid, uid)) {
            VEC_REMOVE(&node->grants.list, entry);
            ledger_reconcile_cards(node, grant);
            grant_clear(grant);
            free(grant);
            break;
        }
    }
    return 0;
}

int ledger_adopt(struct node_state *node, struct grant *grant, struct error *err)
{
    if (strings_contain(&node->grants.unprepared, grant->uid) || grant_table_find(&node->grants, grant->uid))
        return 0;
    if (strings_contain(&node->grants.lost, grant->uid))
        restore_lost_grant(node, grant);
    if (ledger_add(node, grant, err) < 0)
        return -1;
    ledger_reconcile_cards(node, node->grants.list.items[node->grants.list.count - 1]);
    return 0;
}

void ledger_end_rebuild(struct node_state *node)
{
    CLEANUP(strings_clear) strings lost = TAKE(node->grants.lost);
    ERROR(err);

    VEC_FOREACH(uid, &lost)
        if (!grant_table_find(&node->grants, *uid) && cdi_specs_remove(node->specs, *uid, &err) < 0)
            log_error("%s", err.message);
    strings_clear(&node->grants.unprepared);
    VEC_FOREACH(state, &node->cards)
        card_reconcile(*state);
    trigger_now(node->env->reconcile);
}
