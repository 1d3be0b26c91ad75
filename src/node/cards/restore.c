#include "node/cards/restore.h"

#include "core/fabric/protocol.h"
#include "node/cards/card_reconciler.h"
#include "node/state/cdi_specs.h"
#include "node/state/store.h"

static void restore_grants(struct node_state *node)
{
    CLEANUP(strings_clear) strings names = store_names(node->env->store, STORE_GRANTS);
    CLEANUP(strings_clear) strings specs = cdi_specs_list(node->specs);

    VEC_FOREACH(uid, &names) {
        struct grant grant = {0};

        if (store_read(node->env->store, STORE_GRANTS, *uid, grant_fields, &grant))
            VEC_PUSH(&node->grants.list, xmemdup(&grant, sizeof(grant)));
        else
            strings_add_once(&node->grants.lost, *uid);
    }
    VEC_FOREACH(uid, &specs)
        if (!grant_table_find(&node->grants, *uid))
            strings_add_once(&node->grants.lost, *uid);
}

/* If the history is lost, the records still say which number each card has had since the last reboot. */
static void restore_cards(struct node_state *node)
{
    CLEANUP(strings_clear) strings uuids = store_names(node->env->store, STORE_CARDS);

    VEC_FOREACH(uuid, &uuids) {
        struct card_record record = {0};

        if (store_read(node->env->store, STORE_CARDS, *uuid, card_record_fields, &record)) {
            if (!card_is_fabric(&record.card))
                history_of(&node->history, &record.card)->number = record.card.number;
            card_add(node, &record);
        }
    }
}

void restore_ledger(struct node_state *node)
{
    node_load_history(node);
    restore_grants(node);
    restore_cards(node);
}

void restore_record(struct card_record *record, const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces) {
        const char *device = place_uuid(&record->card, &piece->place);

        if (piece->role != ROLE_WORK || !streq(piece->card, record->card.uuid) || !device)
            continue;
        if (piece->place.sliced && !piece->foreign && !record_owns(record, &piece->place))
            VEC_PUSH(&record->cuts, piece->place);
        if (piece->sharing == SHARING_MPS)
            strings_add_once(&record->daemons, device);
        record->made_exclusive |= piece->sharing == SHARING_MPS && record->card.exclusive;
        record->interval_changed |= piece->interval != INTERVAL_DEFAULT;
    }
}

void restore_lost_grant(struct node_state *node, struct grant *grant)
{
    cdi_specs_read_ownership(node->specs, grant);
    VEC_FOREACH(state, &node->cards)
        if (grant_uses_card(grant, (*state)->record.card.uuid)) {
            restore_record(&(*state)->record, grant);
            card_save(*state);
        }
}
