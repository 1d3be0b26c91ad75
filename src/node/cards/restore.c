#include "node/cards/restore.h"

#include "core/card/links.h"
#include "core/fabric/protocol.h"
#include "node/cards/card_reconciler.h"
#include "node/state/cdi_devices.h"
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

/* Notes what gpucarve must have done to the card for this grant. */
static void note_grant(struct card_record *record, const struct grant *grant)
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

void restore_new_record(struct node_state *node, struct card_record *record)
{
    const struct card_history *history = history_of(&node->history, &record->card);
    CLEANUP_FREE char *boot_id = node_boot_id(node);

    record->card.number = history->number;
    record->made_mig = history->reset == RESET_WORKS && record->card.mig == MIG_ON;
    if (record->card.mig == MIG_ON)
        links_remember(&record->card.links, &history->links);
    card_backup_restore(&history->backup, boot_id, record);
    VEC_FOREACH(grant, &node->grants.list)
        note_grant(record, *grant);
}

/* A pod has started on the piece, so its slice was either cut for it, or made by others and seen by the
 * daemon. Each source that has survived can tell which: the card's record, the CDI spec, the backup, and the
 * ResourceSlices that the last daemon published. */
static bool was_cut_by_gpucarve(const struct card_state *state, const struct grant *grant,
                                const struct piece *piece)
{
    const struct node_state *node = state->node;
    const struct card_backup *backup = &card_state_history(state)->backup;
    CLEANUP_FREE char *spec = cdi_specs_read(node->specs, grant->uid), *boot_id = node_boot_id(node);
    bool has_backup = backup->boot_id && streq(backup->boot_id, boot_id);

    if (record_owns(&state->record, &piece->place))
        return true;
    if (spec)
        return cdi_spec_marks_as_cut(spec, grant, piece);
    if (!state->had_no_record)
        return false;
    if (has_backup)
        return !places_contain(&backup->foreign, &piece->place);
    return strings_contain(&node->grants.not_foreign, piece->offer);
}

void restore_lost_grant(struct node_state *node, struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces) {
        const struct card_state *state = node_find_card(node, piece->card);

        piece->foreign = piece->place.sliced && !(state && was_cut_by_gpucarve(state, grant, piece));
    }
    VEC_FOREACH(state, &node->cards)
        if (grant_uses_card(grant, (*state)->record.card.uuid)) {
            note_grant(&(*state)->record, grant);
            card_save(*state);
        }
}

/* Returns whether the backup has changed. */
static bool back_up_record(const struct card_state *state, const char *boot_id)
{
    /* After an uninstall others manage the card, and a backup would soon be wrong. */
    bool uninstalled = state->restoring && record_is_restored(&state->record);
    struct card_backup fresh =
        uninstalled ? (struct card_backup){0} : card_backup_make(&state->record, boot_id);
    struct card_backup *stored = &card_state_history(state)->backup;
    json_auto_t *before = fields_to_json(card_backup_fields, stored),
                *after = fields_to_json(card_backup_fields, &fresh);

    fields_clear(card_backup_fields, stored);
    *stored = fresh;
    return !json_equal(before, after);
}

/* Returns whether they have changed. */
static bool back_up_links(const struct card_state *state)
{
    const struct card_links *links = &state->record.card.links;
    struct card_links *stored = &card_state_history(state)->links;
    json_auto_t *before = fields_to_json(card_links_fields, stored),
                *after = fields_to_json(card_links_fields, links);

    if (json_equal(before, after))
        return false;
    strings_clear(&stored->peers);
    stored->to_switch = false;
    links_remember(stored, links);
    return true;
}

void back_up_records(struct node_state *node)
{
    CLEANUP_FREE char *boot_id = node_boot_id(node);
    bool changed = false;

    /* Until the lost grants are rebuilt, their slices may look like those of others. */
    if (grant_table_is_incomplete(&node->grants))
        return;
    VEC_FOREACH(state, &node->cards)
        if ((*state)->readings && !card_is_fabric(&(*state)->record.card)) {
            changed |= back_up_record(*state, boot_id);
            changed |= back_up_links(*state);
        }
    if (changed)
        node_save_history(node);
}
