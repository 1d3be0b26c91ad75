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

int ledger_save(struct node_state *node, const struct grant *grant, struct error *err)
{
    /* The backup must list a foreign slice before a pod starts on it. */
    VEC_FOREACH(piece, &grant->pieces)
        if (piece->foreign)
            back_up_records(node);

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
    struct grant_table *grants = &node->grants;

    if (grant_table_find(grants, grant->uid))
        return 0;
    /* Even if its pods have ended meanwhile: the card's record must know what to undo. */
    if (strings_contain(&grants->lost, grant->uid))
        restore_lost_grant(node, grant);
    if (strings_contain(&grants->unprepared, grant->uid))
        return 0;
    if (ledger_add(node, grant, err) < 0)
        return -1;
    ledger_reconcile_cards(node, grants->list.items[grants->list.count - 1]);
    return 0;
}

void ledger_end_rebuild(struct node_state *node)
{
    bool any_lost = node->grants.lost.count > 0;
    ERROR(err);

    VEC_FOREACH(uid, &node->grants.lost)
        if (!grant_table_find(&node->grants, *uid) && cdi_specs_remove(node->specs, *uid, &err) < 0)
            log_error("%s", err.message);
    grant_table_mark_complete(&node->grants);

    /* The passes so far have undone nothing. A card that has had none may be drained, and is left alone. */
    VEC_FOREACH(state, &node->cards)
        if (any_lost || (*state)->passes || (*state)->reconciler->busy)
            card_reconcile(*state);
    trigger_now(node->env->reconcile);
}
