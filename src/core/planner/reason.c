#include "core/planner/reason.h"

#include "base/format.h"

#define CARDS_NAMED_MAX 8

static void add_topology(struct text *text, unsigned same)
{
    CLEANUP(strings_clear) strings traits = {0};

    strings_add(&traits, "%s",
                same & SAME_MODEL ? "of one model" : "of several models, since no node has enough of one");
    if (same & SAME_NVLINK_GROUP)
        strings_add(&traits, "joined by NVLink");
    if (same & SAME_NUMA_NODE)
        strings_add(&traits, "on one NUMA node");

    CLEANUP_FREE char *list = format_list(&traits, traits.count);

    text_add(text, ". The cards are %s", list);
}

static const char *merit_of(const struct plan *plan, const struct planned_pod *pod)
{
    VEC_FOREACH(piece, &plan->cards.pieces)
        if (piece->offer.sharing == SHARING_TIME_SLICING)
            return "has the least busy card";
    return pod->mode == PLACEMENT_SPREAD ? "is the emptiest" : "leaves the most usable room";
}

char *plan_reason(const struct plan *plan, const struct planned_pod *pod)
{
    CLEANUP(strings_clear) strings cards = {0};
    struct text text = {0};

    if (plan->unjudged)
        return xstrdup("Left the choice to the scheduler, since the pod's affinity has a namespaceSelector");
    if (!plan->node)
        return xstrdup("Found no node that the pod may use with room for its GPUs, CPU and memory");
    VEC_FOREACH(piece, &plan->cards.pieces)
        if (pod->own_claims)
            strings_add_once(&cards, plan->node->gpus.cards.items[piece->card].name);
    strings_sort(&cards);

    CLEANUP_FREE char *names = format_list(&cards, CARDS_NAMED_MAX);
    bool has_preferences =
        json_at(pod->object, "spec.affinity") || json_at(pod->object, "spec.topologySpreadConstraints");

    text_add(&text, "Chose %s%s%s, ", names, cards.count ? " of " : "", plan->node->name);
    if (plan->candidates == 1)
        text_add(&text, "the only node that could take the pod");
    else
        text_add(&text, "which %s of the %u nodes that could take the pod%s", merit_of(plan, pod),
                 plan->candidates, has_preferences ? ", after its own preferences" : "");
    if (pod->own_claims && wants_several_pieces(&pod->gpus))
        add_topology(&text, plan->cards.same);
    return text_take(&text);
}
