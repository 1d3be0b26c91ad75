/* Why a pod that has its claims has no node. Each question supposes a little more than the one before. */
#include "view/why.h"

#include "base/format.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/room.h"
#include "core/cluster/trial.h"
#include "core/cluster/unschedulable.h"

#include <sys/param.h>

#define NAMED_MAX 3

struct inquiry {
    const struct evidence *evidence;
    const struct snapshot *snapshot;
    const struct ask *ask;
    struct answer *answer;
};

static bool is_eligible(const struct inquiry *inquiry, const struct cluster_node *host)
{
    return host->complete && pod_may_use_node(inquiry->evidence->pod, host->node);
}

static const struct cluster_node *first_to_fit(const struct inquiry *inquiry, struct supposition supposition)
{
    VEC_FOREACH(host, &inquiry->snapshot->hosts)
        if (is_eligible(inquiry, host) && trial_fits(inquiry->snapshot, host, inquiry->ask, &supposition))
            return host;
    return NULL;
}

/* The least memory that a piece for the want would take of this card; 0 if it has none for it. */
static uint64_t least_piece_mib(const struct ask *ask, const struct want *want,
                                const struct cluster_card *card)
{
    uint64_t least = 0;

    VEC_FOREACH(offer, &card->shape->offers)
        if (!offer->closed && want_selects(ask, want, offer) && (!least || offer->rated_mib < least))
            least = offer->rated_mib;
    return least;
}

/* Whether the free memory of the cards that could serve it adds up to what it would take. */
static bool enough_is_free(const struct inquiry *inquiry)
{
    const struct ask *ask = inquiry->ask;
    const struct want *want = ask->wants.items;
    uint64_t free_mib = 0, piece_mib = UINT64_MAX;

    VEC_FOREACH(host, &inquiry->snapshot->hosts)
        VEC_FOREACH(card, &host->cards) {
            uint64_t least = is_eligible(inquiry, host) && !ask_rules_out(ask, card)
                                 ? least_piece_mib(ask, want, card)
                                 : 0;
            CLEANUP(room_clear) struct room room = least ? room_of(card) : (struct room){0};

            free_mib += room.free_mib;
            piece_mib = least ? MIN(piece_mib, least) : piece_mib;
        }
    return ask->wants.count == 1 && free_mib / want->request->count >= piece_mib;
}

static bool is_among(const holders *list, const struct holder *holder)
{
    VEC_FOREACH(each, list)
        if (*each == holder)
            return true;
    return false;
}

static void name_pods(const struct inquiry *inquiry, const struct holder *holder, strings *names)
{
    bool at_home = streq(holder->namespace, json_string_at(inquiry->evidence->pod, "metadata.namespace"));

    JSON_FOREACH(pod, holder->pods) {
        CLEANUP_FREE char *name =
            xasprintf("%s%s%s", at_home ? "" : holder->namespace, at_home ? "" : "/", json_string_value(pod));

        if (strings_add_once(names, name))
            json_array_append_new(inquiry->answer->waits_for,
                                  json_build("{s:s, s:O}", "namespace", holder->namespace, "pod", pod));
    }
}

static void tell_obstacles(const struct inquiry *inquiry, const struct cluster_node *host,
                           const holders *obstacles)
{
    CLEANUP(strings_clear) strings cards = {0}, pods = {0};
    struct text *text = &inquiry->answer->text;

    VEC_FOREACH(card, &host->cards)
        VEC_FOREACH(holding, &card->holdings)
            if (is_among(obstacles, holding->holder)) {
                strings_add_once(&cards, card->name);
                name_pods(inquiry, holding->holder, &pods);
            }

    CLEANUP_FREE char *card_names = format_list(&cards, NAMED_MAX),
                      *pod_names = format_list(&pods, NAMED_MAX);

    text_add(text, ": %s of %s free%s up when ", card_names, host->name, cards.count == 1 ? "s" : "");
    if (pods.count)
        text_add(text, "pod%s %s end%s.", PLURAL(pods.count), pod_names, pods.count == 1 ? "s" : "");
    else
        text_add(text, "claim %s/%s is released.", obstacles->items[0]->namespace,
                 obstacles->items[0]->claim);
}

static void explain_busy(const struct inquiry *inquiry)
{
    struct answer *answer = inquiry->answer;
    const struct cluster_node *nearest = NULL;
    holders fewest = {0};

    VEC_FOREACH(host, &inquiry->snapshot->hosts) {
        if (fewest.count == 1 || !is_eligible(inquiry, host) ||
            !trial_fits(inquiry->snapshot, host, inquiry->ask, &(struct supposition){.all_free = true}))
            continue;

        holders obstacles = trial_obstacles(inquiry->snapshot, host, inquiry->ask);

        if (!fewest.count || obstacles.count < fewest.count) {
            VEC_FREE(&fewest);
            fewest = TAKE(obstacles);
            nearest = host;
        }
        VEC_FREE(&obstacles);
    }

    answer->verdict = VERDICT_FRAGMENTED;
    if (first_to_fit(inquiry, (struct supposition){.any_placement = true})) {
        text_add(&answer->text, "; enough cards have room, but not at the same placement");
    } else if (enough_is_free(inquiry)) {
        text_add(&answer->text, "; enough is free, but not in %s",
                 inquiry->ask->wants.items[0].request->count == 1 ? "one piece" : "such pieces on one node");
    } else {
        answer->verdict = VERDICT_BUSY;
        text_add(&answer->text, "; too little is free");
    }
    if (fewest.count)
        tell_obstacles(inquiry, nearest, &fewest);
    VEC_FREE(&fewest);
}

static const char *why_closed(const struct ask *ask, const struct cluster_card *card)
{
    VEC_FOREACH(want, &ask->wants)
        VEC_FOREACH(offer, &card->shape->offers)
            if (offer->closed && want_selects(ask, want, offer))
                return offer->closed;
    return NULL;
}

/* Names the cards that are closed for the first reason that it meets. */
static void tell_closed(const struct inquiry *inquiry, const struct cluster_node *host, const char *lead)
{
    CLEANUP(strings_clear) strings cards = {0};
    const char *reason = NULL;

    VEC_FOREACH(card, &host->cards) {
        const char *its = ask_rules_out(inquiry->ask, card) ? NULL : why_closed(inquiry->ask, card);

        reason = reason ? reason : its;
        if (its && streq(its, reason))
            strings_add(&cards, "%s", card->name);
    }

    CLEANUP_FREE char *names = format_list(&cards, NAMED_MAX);

    text_add(&inquiry->answer->text, "%s%s of %s could serve it, but %s closed (%s).", lead, names,
             host->name, cards.count == 1 ? "is" : "are", reason ? reason : "no reason is given");
}

static void defer_to_scheduler(const struct inquiry *inquiry, enum verdict verdict, const char *finding,
                               const char *node)
{
    inquiry->answer->verdict = verdict;
    text_add(&inquiry->answer->text, "; %s%s.", finding, node);
    why_quote_scheduler(inquiry->evidence, inquiry->answer);
}

/* The claim is allocated already: it is a group's, whose first member chose the node, or its card has yet to
 * be attached to one. */
static bool explain_allocated(const struct inquiry *inquiry)
{
    const char *name;
    json_t *claim;

    json_object_foreach(inquiry->evidence->claims, name, claim)
        JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results")) {
            const char *pool = json_string_at(result, "pool");

            if (!pool || !streq(json_string_at(result, "driver"), DRIVER_NAME))
                continue;
            inquiry->answer->verdict = VERDICT_OTHER;
            if (json_at(result, "bindingConditions"))
                text_add(&inquiry->answer->text,
                         "; it was given %s, and waits for that card to be attached to its node.", pool);
            else
                defer_to_scheduler(inquiry, VERDICT_OTHER, "its claim already holds that on ", pool);
            return true;
        }
    return false;
}

void why_waiting(const struct evidence *evidence, const struct ask *ask, struct answer *answer)
{
    const struct inquiry inquiry = {evidence, evidence->snapshot, ask, answer};
    CLEANUP_FREE char *hopeless = why_unschedulable(evidence->snapshot, ask);
    const struct cluster_node *host;

    if (explain_allocated(&inquiry))
        return;
    if (hopeless) {
        answer->verdict = VERDICT_HOPELESS;
        text_add(&answer->text, "; %s.", hopeless);
    } else if (evidence->blind) {
        defer_to_scheduler(&inquiry, VERDICT_OTHER, "you may not see what the cards hold", "");
    } else if (!snapshot_card_count(evidence->snapshot)) {
        answer->verdict = VERDICT_NO_CARDS;
        text_add(&answer->text, "; no node offers a card yet. If one should, run \"gpucarve doctor\".");
    } else if ((host = first_to_fit(&inquiry, (struct supposition){0}))) {
        defer_to_scheduler(&inquiry, VERDICT_OTHER, "that is free on ", host->name);
    } else if (first_to_fit(&inquiry, (struct supposition){.all_free = true})) {
        explain_busy(&inquiry);
        if ((host = first_to_fit(&inquiry, (struct supposition){.all_open = true})))
            tell_closed(&inquiry, host, " Also, ");
    } else if ((host = first_to_fit(&inquiry, (struct supposition){.all_open = true, .all_free = true}))) {
        answer->verdict = VERDICT_CLOSED;
        tell_closed(&inquiry, host, "; ");
    } else {
        defer_to_scheduler(&inquiry, VERDICT_NODES_RULED_OUT,
                           "no node that could serve it passes its node selector, affinity and tolerations",
                           "");
    }
}
