#include "core/budget/charge.h"

#include "base/quantity.h"
#include "core/api/reservation.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/device.h"
#include "core/offer/exact_share.h"

#include <sys/param.h>

struct charged_piece charged_piece_of(const struct fit_card *card, const struct offer *offer)
{
    bool is_time_sliced = offer->sharing == SHARING_TIME_SLICING && offer->replicas;

    return (struct charged_piece){
        .product = card->product,
        .mib = (int64_t)(is_time_sliced ? rated_mib(offer->memory_mib) * offer->shares / offer->replicas
                                        : offer_rated_mib(offer)),
        .resource_name = offer->resource_name,
        .count = MAX(offer->shares, 1),
    };
}

static bool add_if_of_card(charged_pieces *pieces, const struct fit_card *card, const char *device)
{
    uint32_t ppm = exact_share_in_name(card->name, device);
    struct exact_source source = ppm ? exact_source_of(card->offers) : (struct exact_source){0};
    struct offer exact = source.eighth ? exact_share_offer(&source, ppm) : (struct offer){0};
    const struct offer *offer = source.eighth ? &exact : offers_find(card->offers, device);

    if (offer)
        VEC_PUSH(pieces, charged_piece_of(card, offer));
    return offer;
}

bool charged_pieces_find(charged_pieces *pieces, const struct fit_node *cards, const char *device)
{
    VEC_FOREACH(card, &cards->cards)
        if (after_prefix(device, card->name) && add_if_of_card(pieces, card, device))
            return true;
    return false;
}

bool charged_pieces_add(charged_pieces *pieces, const struct snapshot *snapshot, const char *pool,
                        const char *device)
{
    const struct cluster_node *node = pool && device ? snapshot_node(snapshot, pool) : NULL;

    return (node && (charged_pieces_find(pieces, &node->gpus, device) || node->foreign)) ||
           streq(device, DEVICE_MONITOR) || streq(device, DEVICE_MANAGEMENT);
}

json_t *asked_by(const struct container_entry *owner)
{
    json_t *asked = json_object(), *amount;
    struct quantity quantity;
    const char *name;
    ERROR(ignored);

    json_object_foreach(owner->limits, name, amount)
        if (json_is_string(amount) && quantity_parse(json_string_value(amount), &quantity, &ignored) == 0)
            json_object_set_new(asked, name, json_integer((json_int_t)MIN(quantity.value, UINT32_MAX)));
    json_object_del(asked, RESOURCE_PREFIX "gpu_memory");
    return asked;
}

int64_t charge_of(const struct cap *cap, const struct charged_piece *pieces, size_t count,
                  const json_t *asked)
{
    int64_t sum = 0;

    for (size_t i = 0; i < count; i++) {
        if (!cap_covers_model(cap, pieces[i].product))
            continue;
        if (cap->resource && asked)
            return json_integer_value(json_object_get(asked, cap->resource));
        sum += !cap->resource                                  ? pieces[i].mib
               : streq(pieces[i].resource_name, cap->resource) ? pieces[i].count
                                                               : 0;
    }
    return sum;
}

const struct cap *cap_exceeded(const caps *list, const json_t *most, const charged_pieces *pieces,
                               const json_t *asked)
{
    VEC_FOREACH(cap, list) {
        const json_t *allowed = json_object_get(most, cap->id);

        if (!json_is_null(allowed) &&
            charge_of(cap, pieces->items, pieces->count, asked) > json_integer_value(allowed))
            return cap;
    }
    return NULL;
}

/* A tenant can replace the claim of a rewritten pod by one that selects more than the pod asked for. */
static bool is_more_than_asked(const json_t *approval, const charged_pieces *pieces)
{
    int64_t mib = 0;

    VEC_FOREACH(piece, pieces)
        mib += piece->mib;
    return json_at(approval, "asked") && mib > json_integer_at(approval, "largestMiB");
}

int approval_check(const caps *list, const struct snapshot *snapshot, json_t *claim, const json_t *old_claim,
                   struct error *err)
{
    json_auto_t *held = trim_claim(claim),
                *approval = annotation_object(object_annotation(old_claim, KEY_APPROVAL));
    charged_pieces pieces = {0};
    bool known = true;

    JSON_FOREACH(device, list->count ? json_at(held, "devices") : NULL)
        known &= charged_pieces_add(&pieces, snapshot, json_string_value(json_array_get(device, 0)),
                                    json_string_value(json_array_get(device, 1)));

    const struct cap *cap =
        cap_exceeded(list, json_at(approval, "most"), &pieces, json_at(approval, "asked"));
    bool is_too_much = is_more_than_asked(approval, &pieces);

    VEC_FREE(&pieces);
    if (!known)
        return error_set(
            err, "gpucarve does not know these devices yet, so it cannot count them against the budget");
    if (cap)
        return error_set(err,
                         "these devices are beyond what the claim may have of %s in the ResourceQuota %s",
                         cap->key, json_string_at(cap->quota, "metadata.name"));
    return is_too_much ? error_set(err, "these devices are more than the claim's pod asked for") : 0;
}
