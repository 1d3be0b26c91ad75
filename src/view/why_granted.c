/* Describes what a pod got, and how that compares with what it asked for. */
#include "view/why.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/cluster/trimmed_objects.h"
#include "view/status.h"

#define CARDS_NAMED_MAX 8
#define PODS_NAMED_MAX 3

/* Pieces of one claim that are alike. */
struct piece_group {
    const struct offer *offer;
    const char *node_name;
    unsigned count;
    strings cards;
};

struct claim_pieces {
    VEC(struct piece_group) groups;
    const struct fit_holder *holder;
};

static void claim_pieces_clear(struct claim_pieces *held)
{
    VEC_FOREACH(group, &held->groups)
        strings_clear(&group->cards);
    VEC_FREE(&held->groups);
}

static const char *profile_name(const struct offer *offer)
{
    return offer->profile ? offer->profile->name : NULL;
}

static struct piece_group *group_for(struct claim_pieces *held, const struct cluster_node *node,
                                     const struct offer *offer)
{
    VEC_FOREACH(group, &held->groups)
        if (group->node_name == node->name && group->offer->sharing == offer->sharing &&
            group->offer->shares == offer->shares &&
            offer_rated_mib(group->offer) == offer_rated_mib(offer) &&
            streq(profile_name(group->offer), profile_name(offer)))
            return group;
    return VEC_PUSH(&held->groups, {.offer = offer, .node_name = node->name});
}

static struct claim_pieces pieces_of(const struct why_input *input, const char *claim, json_t *pieces)
{
    const char *namespace = json_string_at(input->pod, "metadata.namespace");
    struct claim_pieces held = {0};

    VEC_FOREACH(node, &input->snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            VEC_FOREACH(hold, &card->holds) {
                if (!streq(hold->holder->claim, claim) || !streq(hold->holder->namespace, namespace))
                    continue;

                struct piece_group *group = group_for(&held, node, hold->offer);
                json_t *piece = piece_to_json(hold->offer, hold->holder);

                held.holder = hold->holder;
                group->count++;
                strings_add_once(&group->cards, card->name);
                json_object_set_new(piece, "card", json_string(card->name));
                json_array_append_new(pieces, piece);
            }
    return held;
}

static char *format_group(const struct piece_group *group)
{
    const struct offer *offer = group->offer;
    CLEANUP_FREE char *memory = format_memory(offer_rated_mib(offer)),
                      *cards = format_list(&group->cards, CARDS_NAMED_MAX);
    CLEANUP_FREE char *count = group->count == 1 ? xstrdup(offer->sharing == SHARING_MPS ? "an" : "a")
                                                 : xasprintf("%u", group->count);
    const char *plural = PLURAL(group->count);
    struct text text = {0};

    if (offer->sharing == SHARING_TIME_SLICING)
        text_add(&text, "%u of the %u time-sliced shares", offer->shares * group->count, offer->replicas);
    else if (offer->sharing == SHARING_MPS)
        text_add(&text, "%s MPS share%s of %s", count, plural, memory);
    else if (offer->profile)
        text_add(&text, "%s slice%s of %s (%s)", count, plural, memory, offer->profile->name);
    else
        text_add(&text, "%s whole card%s%s%s", count, plural, offer_rated_mib(offer) ? " of " : "",
                 offer_rated_mib(offer) ? memory : "");
    if (offer->sharing != SHARING_NONE && offer->profile)
        text_add(&text, " in a %s slice", offer->profile->name);
    text_add(&text, " on %s of %s", cards, group->node_name);
    return text_take(&text);
}

static bool is_rounded_up(const struct size *asked, const struct offer *offer)
{
    for (int m = 0; m < MEASURE_COUNT; m++)
        if (asked->of[m] && asked->of[m] < offer->fit.up_to.of[m] &&
            !(m == MEASURE_COMPUTE && offer->sharing == SHARING_MPS))
            return true;
    return false;
}

/* Sizes are rounded up to a piece, and a piece's rated size is itself rounded up from what is usable. */
static void add_rounding(struct text *text, const struct container_entry *entry, const struct offer *offer)
{
    const struct size *asked = entry ? &entry->asked.wanted.items[0].size : &(struct size){0};
    CLEANUP_FREE char *size = format_size(asked), *usable = quantity_from_mib(offer->memory_mib);
    bool rounded = is_rounded_up(asked, offer);

    if (offer->sharing == SHARING_TIME_SLICING) {
        text_add(text, " It has no memory limit.");
        return;
    }
    if (rounded)
        text_add(text, " It asked for %s, which was rounded up", size);
    if (offer->memory_mib && offer->memory_mib != offer_rated_mib(offer))
        text_add(text, rounded ? "; %s is usable." : " Of that size, %s is usable.", usable);
    else if (rounded)
        text_add(text, ".");
}

static void add_other_pods(struct text *text, const struct why_input *input, const struct fit_holder *holder,
                           const struct container_entry *entry)
{
    CLEANUP(strings_clear) strings other_pods = json_to_strings(holder->pods);
    CLEANUP_FREE char *own = entry ? format_size(&entry->asked.own) : NULL;

    strings_remove(&other_pods, json_string_at(input->pod, "metadata.name"));

    CLEANUP_FREE char *names = format_list(&other_pods, PODS_NAMED_MAX);

    if (other_pods.count)
        text_add(text, ", which it shares with %s", names);
    if (own && *own)
        text_add(text, ", and its own limit is %s", own);
}

/* For a claim whose offers are not in the snapshot, because the node withdrew them or the user may not list
 * them. */
static void add_device_names(struct text *text, json_t *claim)
{
    json_auto_t *trimmed = trim_claim(claim);
    CLEANUP(strings_clear) strings devices = {0};

    JSON_FOREACH(device, json_at(trimmed, "devices"))
        strings_add(&devices, "%s of %s", json_string_value(json_array_get(device, 1)),
                    json_string_value(json_array_get(device, 0)));

    CLEANUP_FREE char *names = format_list(&devices, CARDS_NAMED_MAX);

    if (devices.count)
        text_add(text, "got %s.", names);
}

static char *format_claim(const struct why_input *input, json_t *claim, const struct container_entry *entry,
                          json_t *pieces)
{
    CLEANUP(claim_pieces_clear)
    struct claim_pieces held = pieces_of(input, json_string_at(claim, "metadata.name"), pieces);
    struct text text = {0};

    if (!held.holder) {
        add_device_names(&text, claim);
        return text.data;
    }
    VEC_FOREACH(group, &held.groups) {
        CLEANUP_FREE char *words = format_group(group);

        text_add(&text, "%s%s", group == held.groups.items ? "got " : ", and ", words);
    }
    add_other_pods(&text, input, held.holder, entry);
    text_add(&text, ".");
    if (held.groups.count == 1 || (entry && entry->asked.wanted.count == 1))
        add_rounding(&text, entry, held.groups.items[0].offer);
    return text.data;
}

void why_granted(const struct why_input *input, const struct pod_request *pod_request,
                 struct why_answer *answer)
{
    bool several = json_object_size(input->claims) > 1;
    const char *name;
    json_t *claim;

    json_object_foreach(input->claims, name, claim) {
        const struct container_entry *entry = pod_request_owner(pod_request, name);
        CLEANUP_FREE char *words = format_claim(input, claim, entry, answer->pieces);

        if (!words)
            continue;
        if (several)
            text_add(&answer->text, "%s %s \"%s\"", answer->verdict == VERDICT_GRANTED ? " Its" : "'s",
                     entry ? "container" : "claim", entry ? entry->container : name);
        text_add(&answer->text, " %s", words);
        answer->verdict = VERDICT_GRANTED;
    }
}
