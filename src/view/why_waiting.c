/* Explains why a pod that has its claims is not scheduled. core/fit decides, and this file finds the
 * words. */
#include "view/why.h"

#include "base/format.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/unschedulable.h"
#include "core/fit/find.h"

#define NAMED_MAX 3
#define CANNOT_TELL "gpucarve cannot tell whether a node can serve that"

struct waiting {
    const struct why_input *input;
    const struct snapshot *snapshot;
    const struct fit_pod *pod;
    struct why_answer *answer;
};

static bool is_eligible(const struct waiting *waiting, const struct cluster_node *node)
{
    return node->complete && pod_may_use_node(waiting->input->pod, node->object);
}

static bool fits_on(const struct waiting *waiting, const struct cluster_node *node,
                    struct fit_options options)
{
    return fit_search(&node->gpus, waiting->pod, options, NULL) == SEARCH_FOUND;
}

static const struct cluster_node *first_to_fit(const struct waiting *waiting, struct fit_options options)
{
    VEC_FOREACH(node, &waiting->snapshot->nodes)
        if (is_eligible(waiting, node) && fits_on(waiting, node, options))
            return node;
    return NULL;
}

static void name_pods(const struct waiting *waiting, const struct fit_holder *holder, strings *names)
{
    bool at_home = streq(holder->namespace, json_string_at(waiting->input->pod, "metadata.namespace"));

    JSON_FOREACH(pod, holder->pods) {
        CLEANUP_FREE char *name =
            xasprintf("%s%s%s", at_home ? "" : holder->namespace, at_home ? "" : "/", json_string_value(pod));

        if (strings_add_once(names, name))
            json_array_append_new(waiting->answer->waits_for,
                                  json_build("{s:s, s:O}", "namespace", holder->namespace, "pod", pod));
    }
}

static void name_blockers(const struct waiting *waiting, const struct cluster_node *node,
                          const fit_holders *blockers)
{
    CLEANUP(strings_clear) strings cards = {0}, pods = {0};
    struct text *text = &waiting->answer->text;

    VEC_FOREACH(card, &node->gpus.cards)
        VEC_FOREACH(hold, &card->holds)
            if (fit_holders_contain(blockers, hold->holder)) {
                strings_add_once(&cards, card->name);
                name_pods(waiting, hold->holder, &pods);
            }

    CLEANUP_FREE char *card_names = format_list(&cards, NAMED_MAX),
                      *pod_names = format_list(&pods, NAMED_MAX);

    text_add(text, ": %s of %s free%s up when ", card_names, node->name, cards.count == 1 ? "s" : "");
    if (pods.count)
        text_add(text, "pod%s %s end%s.", PLURAL(pods.count), pod_names, pods.count == 1 ? "s" : "");
    else
        text_add(text, "claim %s/%s is released.", blockers->items[0]->namespace, blockers->items[0]->claim);
}

static void explain_busy(const struct waiting *waiting)
{
    struct why_answer *answer = waiting->answer;
    const struct cluster_node *nearest = NULL;
    struct fit_supply supply = {0};
    fit_holders fewest = {0};

    VEC_FOREACH(node, &waiting->snapshot->nodes) {
        if (!is_eligible(waiting, node))
            continue;
        fit_supply_add(&supply, &node->gpus, waiting->pod);
        if (fewest.count == 1 || !fits_on(waiting, node, (struct fit_options){.ignore_holds = true}))
            continue;

        fit_holders blockers = fit_blockers(&node->gpus, waiting->pod);

        if (!fewest.count || blockers.count < fewest.count) {
            VEC_FREE(&fewest);
            fewest = TAKE(blockers);
            nearest = node;
        }
        VEC_FREE(&blockers);
    }

    answer->verdict = VERDICT_FRAGMENTED;
    if (first_to_fit(waiting, (struct fit_options){.mix_ranks = true})) {
        text_add(&answer->text, "; enough cards have room, but not at the same placement");
    } else if (fit_supply_is_enough(&supply, waiting->pod)) {
        text_add(&answer->text, "; enough is free, but not in %s",
                 waiting->pod->requests.items->request->count == 1 ? "one piece" : "such pieces on one node");
    } else {
        answer->verdict = VERDICT_BUSY;
        text_add(&answer->text, "; too little is free");
    }
    if (fewest.count)
        name_blockers(waiting, nearest, &fewest);
    VEC_FREE(&fewest);
}

static const char *why_closed(const struct fit_pod *pod, const struct fit_card *card)
{
    VEC_FOREACH(request, &pod->requests)
        VEC_FOREACH(offer, &card->offers->list)
            if (offer->closed && filter_selects(&request->filter, card->offers, offer))
                return offer->closed;
    return NULL;
}

/* Cards may be closed for different reasons. This names those that have the same reason as the first. */
static void name_closed_cards(const struct waiting *waiting, const struct cluster_node *node,
                              const char *lead)
{
    CLEANUP(strings_clear) strings cards = {0};
    const char *reason = NULL;

    VEC_FOREACH(card, &node->gpus.cards) {
        const char *its = fit_pod_mismatch(waiting->pod, card) ? NULL : why_closed(waiting->pod, card);

        reason = reason ? reason : its;
        if (its && streq(its, reason))
            strings_add(&cards, "%s", card->name);
    }

    CLEANUP_FREE char *names = format_list(&cards, NAMED_MAX);

    text_add(&waiting->answer->text, "%s%s of %s could serve it, but %s closed (%s).", lead, names,
             node->name, cards.count == 1 ? "is" : "are", reason ? reason : "no reason is given");
    if (after_prefix(reason, "unhealthy: "))
        text_add(&waiting->answer->text, " \"gpucarve doctor\" says how to mend that.");
}

static void defer_to_scheduler(const struct waiting *waiting, enum why_verdict verdict, const char *reason,
                               const char *node)
{
    waiting->answer->verdict = verdict;
    text_add(&waiting->answer->text, "; %s%s.", reason, node);
    why_quote_scheduler(waiting->input, waiting->answer);
}

/* The claim is allocated already: it is a group's, whose first member chose the node, or its card has yet to
 * be attached to one. */
static bool explain_allocated(const struct waiting *waiting)
{
    const char *name;
    json_t *claim;

    json_object_foreach(waiting->input->claims, name, claim)
        JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results")) {
            const char *pool = json_string_at(result, "pool");

            if (!pool || !streq(json_string_at(result, "driver"), DRIVER_NAME))
                continue;
            waiting->answer->verdict = VERDICT_OTHER;
            if (json_at(result, "bindingConditions"))
                text_add(&waiting->answer->text,
                         "; it was given %s, and waits for that card to be attached to its node.", pool);
            else
                defer_to_scheduler(waiting, VERDICT_OTHER, "its claim already holds that on ", pool);
            return true;
        }
    return false;
}

/* No node that the pod may use could serve it, even if that node were idle. */
static void explain_ruled_out(const struct waiting *waiting)
{
    VEC_FOREACH(node, &waiting->snapshot->nodes)
        if (node->complete &&
            fits_on(waiting, node, (struct fit_options){.ignore_closed = true, .ignore_holds = true})) {
            defer_to_scheduler(
                waiting, VERDICT_NODES_RULED_OUT,
                "no node that could serve it passes its node selector, affinity and tolerations", "");
            return;
        }
    /* A node is still publishing its offers, or the pod needs several attachable cards. */
    defer_to_scheduler(waiting, VERDICT_OTHER, CANNOT_TELL, "");
}

static void explain_best_node(const struct waiting *waiting)
{
    const struct cluster_node *best_node = NULL;
    enum fit_result best = FIT_NO_SUCH_CARD;

    VEC_FOREACH(node, &waiting->snapshot->nodes) {
        if (best == FIT_FITS || !is_eligible(waiting, node))
            continue;

        enum fit_result result = fit_find(&node->gpus, waiting->pod, (struct fit_options){0}, NULL);

        if (result < best) {
            best = result;
            best_node = node;
        }
    }

    if (!best_node || best == FIT_TOO_LARGE) {
        explain_ruled_out(waiting);
    } else if (best == FIT_FITS) {
        defer_to_scheduler(waiting, VERDICT_OTHER, "that is free on ", best_node->name);
    } else if (best == FIT_GAVE_UP) {
        defer_to_scheduler(waiting, VERDICT_OTHER, CANNOT_TELL, "");
    } else if (best == FIT_CLOSED) {
        waiting->answer->verdict = VERDICT_CLOSED;
        name_closed_cards(waiting, best_node, "; ");
    } else {
        const struct cluster_node *closed =
            first_to_fit(waiting, (struct fit_options){.ignore_closed = true});

        explain_busy(waiting);
        if (closed)
            name_closed_cards(waiting, closed, " Also, ");
    }
}

void why_waiting(const struct why_input *input, const struct fit_pod *pod, struct why_answer *answer)
{
    const struct waiting waiting = {input, input->snapshot, pod, answer};
    CLEANUP_FREE char *never = unschedulable_reason(input->snapshot, pod);

    if (explain_allocated(&waiting))
        return;
    if (never) {
        answer->verdict = VERDICT_NEVER_FITS;
        text_add(&answer->text, "; %s.", never);
    } else if (input->forbidden) {
        defer_to_scheduler(&waiting, VERDICT_OTHER, "you may not see what the cards hold", "");
    } else if (!snapshot_card_count(input->snapshot)) {
        answer->verdict = VERDICT_NO_CARDS;
        text_add(&answer->text, "; no node offers a card yet. If one should, run \"gpucarve doctor\".");
    } else {
        explain_best_node(&waiting);
    }
}
