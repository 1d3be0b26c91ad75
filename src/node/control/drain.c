#include "node/control/drain.h"

#include "base/log.h"
#include "core/card/drain.h"
#include "gpu/gpu.h"
#include "node/cards/config_rollout.h"
#include "node/cards/discovery.h"
#include "node/control/node_object.h"
#include "node/reconcile.h"
#include "node/state/offer_status.h"

#define DRAINED "drained: "

bool draining_is_answered(const struct node *node)
{
    const char *order = node_object_annotation(node->object, DRAIN_ANNOTATION);
    const char *answer = node_object_annotation(node->object, DRAIN_STATE_ANNOTATION);

    return order && answer && streq(after_prefix(answer, DRAINED), order);
}

/* Returns whether there were any. */
static bool warn_of_unknown_cards(const struct node *node, const char *order)
{
    CLEANUP(strings_clear) strings words = strings_split(order, ",");
    bool any = false;

    VEC_FOREACH(word, &words) {
        bool known = !node->stewards.count;

        VEC_FOREACH(steward, &node->stewards)
            known |= drain_names(*word, &(*steward)->record.card);
        if (!known)
            node_warn(node, "DrainInvalid", DRAIN_ANNOTATION " names \"%s\", which is no card of this node",
                      *word);
        any |= !known;
    }
    return any;
}

void draining_begin(struct draining *draining, struct node *node)
{
    const char *order = node_object_annotation(node->object, DRAIN_ANNOTATION);

    if (!streq(order, draining->order)) {
        draining->invalid = order && warn_of_unknown_cards(node, order);
        log_info("%s%s", order ? "draining " : "no card is drained any more", order ? order : "");
        replace_string(&draining->order, order);
        draining->ordered_at = node->revision;
        draining->known_since = 0;
    }
    VEC_FOREACH(steward, &node->stewards)
        (*steward)->drained = drain_covers(order, &(*steward)->record.card);
}

/* A pod that was scheduled just before the cards closed is still served. */
static bool has_settled(struct draining *draining, struct node *node)
{
    if (draining_is_answered(node))
        return true;
    if (node->published < draining->ordered_at)
        return false;
    if (!draining->known_since)
        draining->known_since = now_ms();

    int64_t left_ms = draining->known_since + SETTLE_MS - now_ms();

    if (left_ms > 0)
        review_within(node, left_ms);
    return left_ms <= 0;
}

/* A card that cannot be put in order is the very one that someone wants to reset. */
static bool is_empty(const struct steward *steward)
{
    return !steward_has_work(steward) &&
           (!steward->failed_passes || steward_is_stuck(steward) || steward->record.card.failure);
}

/* NVML holds every card while it is open, so it is let go of once the drained cards are empty. */
char *draining_advance(struct draining *draining, struct node *node)
{
    bool any = draining->order && !node->stewards.count, empty = true;

    VEC_FOREACH(steward, &node->stewards) {
        any |= (*steward)->drained;
        empty &= !(*steward)->drained || is_empty(*steward);
    }
    node->let_go = any && has_settled(draining, node) && empty;
    discovery_pause(node->discovery, node->let_go || node->hands_off);
    VEC_FOREACH(steward, &node->stewards)
        if ((*steward)->drained)
            closures_update(*steward);
    if (!any || draining->invalid)
        return draining->order ? xasprintf("invalid: %s", draining->order) : NULL;

    /* Work on the other cards opens NVML for a moment, and does not undo the drain. */
    if (node->let_go && (!gpu_holds_driver(node->gpu) || draining_is_answered(node)))
        return xasprintf(DRAINED "%s", draining->order);
    if (node->let_go)
        review_soon(node);
    return xasprintf("waiting: %s", draining->order);
}
