#include "node/cards/health.h"

#include "base/log.h"
#include "node/cards/card_reconciler.h"
#include "node/state/offer_status.h"

#include <time.h>

static void notify_pods(const struct card_state *state, const struct place *place, const char *message)
{
    const struct card *card = &state->record.card;

    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, card->uuid) &&
                places_overlap(card, &piece->place, place)) {
                node_notify_pods(state->node->env, *grant, true, "GPUFault", message);
                break;
            }
}

static void add_fault(struct card_state *state, unsigned xid, struct place place)
{
    struct node_state *node = state->node;
    struct card_history *history = card_state_history(state);

    VEC_FOREACH(fault, &history->faults)
        if (place_equal(&fault->place, &place)) {
            fault->since = (uint64_t)time(NULL);
            if (xid_is_known(fault->xid) || !xid_is_known(xid))
                return;
            fault->xid = xid;
            node_save_history(node);
            trigger_now(node->env->reconcile);
            return;
        }

    CLEANUP_FREE char *message = xasprintf("Xid %u is fatal: %sgpu-%u is closed until the card checks out",
                                           xid, place.sliced ? "a slice of " : "", history->number);

    VEC_PUSH(&history->faults,
             {.xid = xid, .place = place, .since = (uint64_t)time(NULL), .boot_id = node_boot_id(node)});
    node_save_history(node);
    node_warn(node->env, "GPUFault", "%s", message);
    notify_pods(state, &place, message);
    offer_status_update(state);
    card_reconcile(state);
    trigger_now(node->env->reconcile);
}

void health_on_xid(const char *uuid, unsigned xid, int slice_id, void *context)
{
    struct node_state *node = context;
    struct card_state *state = node_find_card(node, uuid);
    struct place place = {0};

    if (!state || (state->rollout.decided && state->record.config.excluded))
        return;
    if (xid_classify(xid, &node->env->options->xids) != XID_FATAL) {
        log_info("gpu-%u raised Xid %u, which leaves it usable", state->record.card.number, xid);
        return;
    }
    VEC_FOREACH(slice, &state->record.card.slices)
        if (slice_id >= 0 && slice->id == (unsigned)slice_id)
            place = place_of_slice(slice);
    add_fault(state, xid, place);
}

/* If the driver never showed the fault, it cannot show the recovery either. The fault then ends with a
 * reboot, or when no Xid has come for --fault-hold. */
static bool is_over(const struct node_state *node, const struct fault *fault)
{
    CLEANUP_FREE char *boot = node_boot_id(node);

    return fault->confirmed || !streq(boot, fault->boot_id) ||
           ((int64_t)time(NULL) - (int64_t)fault->since) * 1000 >= node->env->options->fault_hold_ms;
}

static bool check_card(struct card_state *state)
{
    const struct card *card = &state->record.card;
    struct card_history *history = card_state_history(state);
    bool changed = false;

    for (size_t i = history->faults.count; i-- > 0;) {
        struct fault *fault = &history->faults.items[i];

        if (card->needs_recovery && !fault->confirmed) {
            fault->confirmed = changed = true;
        } else if (!card->needs_recovery && is_over(state->node, fault)) {
            log_info("gpu-%u checks out after Xid %u", card->number, fault->xid);
            fields_clear(fault_fields, fault);
            VEC_REMOVE(&history->faults, fault);
            changed = true;
        }
    }
    return changed;
}

bool health_check(struct node_state *node)
{
    bool changed = false;

    VEC_FOREACH(state, &node->cards)
        if ((*state)->readings && !(*state)->record.card.failure)
            changed |= check_card(*state);
    if (changed)
        node_save_history(node);
    return changed;
}

void health_on_drained(struct card_state *state)
{
    bool changed = false;

    VEC_FOREACH(fault, &card_state_history(state)->faults) {
        changed |= !fault->confirmed;
        fault->confirmed = true;
    }
    if (changed && !health_check(state->node))
        node_save_history(state->node);
}
