/* What a pod got, and how that compares with what it asked for. */
#include "view/why.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/cluster/trimmed_objects.h"
#include "view/status.h"

#define CARDS_NAMED_MAX 8
#define FELLOWS_NAMED_MAX 3

/* Pieces of one claim that are alike. */
struct lot {
    const struct listed *offer;
    const char *host;
    unsigned count;
    strings cards;
};

struct haul {
    VEC(struct lot) lots;
    const struct holder *holder;
};

static void haul_clear(struct haul *haul)
{
    VEC_FOREACH(lot, &haul->lots)
        strings_clear(&lot->cards);
    VEC_FREE(&haul->lots);
}

static struct lot *lot_for(struct haul *haul, const struct cluster_node *host, const struct listed *offer)
{
    VEC_FOREACH(lot, &haul->lots)
        if (lot->host == host->name && lot->offer->sharing == offer->sharing &&
            lot->offer->shares == offer->shares && lot->offer->rated_mib == offer->rated_mib &&
            streq(lot->offer->profile, offer->profile))
            return lot;
    return VEC_PUSH(&haul->lots, {.offer = offer, .host = host->name});
}

static struct haul haul_of(const struct evidence *evidence, const char *claim, json_t *pieces)
{
    const char *namespace = json_string_at(evidence->pod, "metadata.namespace");
    struct haul haul = {0};

    VEC_FOREACH(host, &evidence->snapshot->hosts)
        VEC_FOREACH(card, &host->cards)
            VEC_FOREACH(holding, &card->holdings) {
                if (!streq(holding->holder->claim, claim) || !streq(holding->holder->namespace, namespace))
                    continue;

                struct lot *lot = lot_for(&haul, host, holding->offer);
                json_t *piece = holding_to_json(card, holding);

                haul.holder = holding->holder;
                lot->count++;
                strings_add_once(&lot->cards, card->name);
                json_object_set_new(piece, "card", json_string(card->name));
                json_array_append_new(pieces, piece);
            }
    return haul;
}

static char *format_lot(const struct lot *lot)
{
    const struct listed *offer = lot->offer;
    CLEANUP_FREE char *memory = format_memory(offer->rated_mib),
                      *cards = format_list(&lot->cards, CARDS_NAMED_MAX);
    CLEANUP_FREE char *count =
        lot->count == 1 ? xstrdup(offer->sharing == SHARING_MPS ? "an" : "a") : xasprintf("%u", lot->count);
    const char *plural = PLURAL(lot->count);
    struct text text = {0};

    if (offer->sharing == SHARING_TIME_SLICING)
        text_add(&text, "%u of the %u time-sliced shares", offer->shares * lot->count, offer->replicas);
    else if (offer->sharing == SHARING_MPS)
        text_add(&text, "%s MPS share%s of %s", count, plural, memory);
    else if (offer->profile)
        text_add(&text, "%s slice%s of %s (%s)", count, plural, memory, offer->profile);
    else
        text_add(&text, "%s whole card%s%s%s", count, plural, offer->rated_mib ? " of " : "",
                 offer->rated_mib ? memory : "");
    if (offer->sharing != SHARING_NONE && offer->profile)
        text_add(&text, " in a %s slice", offer->profile);
    text_add(&text, " on %s of %s", cards, lot->host);
    return text_take(&text);
}

static bool is_rounded_up(const struct size *asked, const struct listed *offer)
{
    for (int m = 0; m < MEASURE_COUNT; m++)
        if (asked->of[m] && asked->of[m] < offer->fit.up_to.of[m] &&
            !(m == MEASURE_COMPUTE && offer->sharing == SHARING_MPS))
            return true;
    return false;
}

/* Sizes are rounded up to a piece, and a piece's rated size is itself rounded up from what is usable. */
static void add_rounding(struct text *text, const struct container_entry *entry, const struct listed *offer)
{
    const struct size *asked = entry ? &entry->asked.wanted.items[0].size : &(struct size){0};
    CLEANUP_FREE char *size = format_size(asked), *usable = quantity_from_mib(offer->usable_mib);
    bool rounded = is_rounded_up(asked, offer);

    if (offer->sharing == SHARING_TIME_SLICING) {
        text_add(text, " It has no memory limit.");
        return;
    }
    if (rounded)
        text_add(text, " It asked for %s, which was rounded up", size);
    if (offer->usable_mib && offer->usable_mib != offer->rated_mib)
        text_add(text, rounded ? "; %s is usable." : " Of that size, %s is usable.", usable);
    else if (rounded)
        text_add(text, ".");
}

static void add_fellows(struct text *text, const struct evidence *evidence, const struct holder *holder,
                        const struct container_entry *entry)
{
    CLEANUP(strings_clear) strings fellows = json_to_strings(holder->pods);
    CLEANUP_FREE char *own = entry ? format_size(&entry->asked.own) : NULL;

    strings_remove(&fellows, json_string_at(evidence->pod, "metadata.name"));

    CLEANUP_FREE char *names = format_list(&fellows, FELLOWS_NAMED_MAX);

    if (fellows.count)
        text_add(text, ", which it shares with %s", names);
    if (own && *own)
        text_add(text, ", and its own limit is %s", own);
}

/* A claim may outlive the offer that it was given, or be read by a user who cannot see offers. */
static void add_unlisted(struct text *text, json_t *claim)
{
    json_auto_t *digest = trim_claim(claim);
    CLEANUP(strings_clear) strings devices = {0};

    JSON_FOREACH(device, json_at(digest, "devices"))
        strings_add(&devices, "%s of %s", json_string_value(json_array_get(device, 1)),
                    json_string_value(json_array_get(device, 0)));

    CLEANUP_FREE char *names = format_list(&devices, CARDS_NAMED_MAX);

    if (devices.count)
        text_add(text, "got %s.", names);
}

static char *format_claim(const struct evidence *evidence, json_t *claim, const struct container_entry *entry,
                          json_t *pieces)
{
    CLEANUP(haul_clear) struct haul haul = haul_of(evidence, json_string_at(claim, "metadata.name"), pieces);
    struct text text = {0};

    if (!haul.holder) {
        add_unlisted(&text, claim);
        return text.data;
    }
    VEC_FOREACH(lot, &haul.lots) {
        CLEANUP_FREE char *words = format_lot(lot);

        text_add(&text, "%s%s", lot == haul.lots.items ? "got " : ", and ", words);
    }
    add_fellows(&text, evidence, haul.holder, entry);
    text_add(&text, ".");
    if (haul.lots.count == 1 || (entry && entry->asked.wanted.count == 1))
        add_rounding(&text, entry, haul.lots.items[0].offer);
    return text.data;
}

void why_granted(const struct evidence *evidence, const struct pod_request *pod_request,
                 struct answer *answer)
{
    bool several = json_object_size(evidence->claims) > 1;
    const char *name;
    json_t *claim;

    json_object_foreach(evidence->claims, name, claim) {
        const struct container_entry *entry = pod_request_owner(pod_request, name);
        CLEANUP_FREE char *words = format_claim(evidence, claim, entry, answer->pieces);

        if (!words)
            continue;
        if (several)
            text_add(&answer->text, "%s %s \"%s\"", answer->verdict == VERDICT_GRANTED ? " Its" : "'s",
                     entry ? "container" : "claim", entry ? entry->container : name);
        text_add(&answer->text, " %s", words);
        answer->verdict = VERDICT_GRANTED;
    }
}
