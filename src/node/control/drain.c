#include "node/control/drain.h"

#include "base/format.h"
#include "base/log.h"
#include "core/card/drain.h"
#include "gpu/gpu.h"
#include "node/cards/config_rollout.h"
#include "node/cards/discovery.h"
#include "node/cards/health.h"
#include "node/control/node_object.h"
#include "node/state/offer_status.h"

#define DRAINED "drained: "
#define UNKNOWN_CARDS_NAMED_MAX 5

void drain_clear(struct drain *drain)
{
    free(drain->order);
}

bool drain_is_reported_done(const struct drain *drain)
{
    const char *order = node_object_annotation(drain->object, DRAIN_ANNOTATION);
    const char *answer = node_object_annotation(drain->object, DRAIN_STATE_ANNOTATION);

    return order && answer && streq(after_prefix(answer, DRAINED), order);
}

/* Returns whether the order names a card that is not there. */
static bool warn_of_unknown_cards(const struct node_state *node, const char *order)
{
    CLEANUP(strings_clear) strings words = strings_split(order, ",");
    CLEANUP(strings_clear) strings unknown = {0};

    VEC_FOREACH(word, &words) {
        bool known = !node->cards.count;

        VEC_FOREACH(state, &node->cards)
            known |= drain_names(*word, &(*state)->record.card);
        if (!known)
            strings_add(&unknown, "\"%s\"", *word);
    }

    CLEANUP_FREE char *names = format_list(&unknown, UNKNOWN_CARDS_NAMED_MAX);

    if (unknown.count)
        node_warn(node->env, "DrainInvalid", DRAIN_ANNOTATION " names %s, which %s no card of this node",
                  names, unknown.count == 1 ? "is" : "are");
    return unknown.count > 0;
}

void drain_mark_cards(struct drain *drain)
{
    struct node_state *node = drain->node;
    const char *order = node_object_annotation(drain->object, DRAIN_ANNOTATION);

    if (!streq(order, drain->order)) {
        drain->invalid = order && warn_of_unknown_cards(node, order);
        log_info("%s%s", order ? "draining " : "no card is drained any more", order ? order : "");
        replace_string(&drain->order, order);
        drain->ordered_at = node_await_publication(node);
        drain->published_since = 0;
    }
    VEC_FOREACH(state, &node->cards)
        (*state)->drained = drain_covers(order, &(*state)->record.card);
}

/* Waits for pods that were scheduled just before the cards closed, so that they can still be prepared. */
static bool has_settled(struct drain *drain)
{
    struct node_state *node = drain->node;

    if (drain_is_reported_done(drain))
        return true;
    if (node->publish.published < drain->ordered_at)
        return false;
    if (!drain->published_since)
        drain->published_since = now_ms();

    int64_t left_ms = drain->published_since + SETTLE_MS - now_ms();

    if (left_ms > 0)
        trigger_within(node->env->reconcile, left_ms);
    return left_ms <= 0;
}

/* A card that cannot be cleaned up counts as empty, since that is the kind of card that an admin wants to
 * reset. */
static bool is_empty(const struct card_state *state)
{
    return !card_has_grants(state) &&
           (!state->failed_passes || card_is_stuck(state) || state->record.card.failure);
}

/* NVML holds every card while it is open, so it is closed once the drained cards are empty. */
char *drain_advance(struct drain *drain)
{
    struct node_state *node = drain->node;
    bool any = drain->order && !node->cards.count, empty = true;

    VEC_FOREACH(state, &node->cards) {
        any |= (*state)->drained;
        empty &= !(*state)->drained || is_empty(*state);
    }
    node->driver.closed_for_drain = any && has_settled(drain) && empty;
    discovery_pause(drain->discovery, node->driver.closed_for_drain || node->driver.closed_for_detach);
    VEC_FOREACH(state, &node->cards) {
        if (!(*state)->drained)
            continue;
        if (node->driver.closed_for_drain)
            health_on_drained(*state);
        offer_status_update(*state);
    }
    if (!any || drain->invalid)
        return drain->order ? xasprintf("invalid: %s", drain->order) : NULL;

    /* Work on the other cards opens NVML for a moment, and does not undo the drain. */
    if (node->driver.closed_for_drain && (!gpu_holds_driver(node->env->gpu) || drain_is_reported_done(drain)))
        return xasprintf(DRAINED "%s", drain->order);
    if (node->driver.closed_for_drain)
        trigger_soon(node->env->reconcile);
    return xasprintf("waiting: %s", drain->order);
}
