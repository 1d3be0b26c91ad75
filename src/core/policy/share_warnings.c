#include "core/policy/share_warnings.h"

#include "base/quantity.h"
#include "core/offer/offer.h"
#include "core/request/resource_names.h"

#include <inttypes.h>

/* One card, with the offers that it would make. */
struct subject {
    const struct card *card;
    const struct offers *offers;
    const char *where;
    strings *warnings;
};

/* Cards and slices of one kind give the same sentence, which is added once. */
PRINTF(2, 3) static void warn(const struct subject *subject, const char *format, ...)
{
    CLEANUP(text_clear) struct text warning = {0};
    va_list args;

    text_add(&warning, "%s: ", subject->where);
    va_start(args, format);
    text_vadd(&warning, format, args);
    va_end(args);
    strings_add_once(subject->warnings, warning.data);
}

static bool offers_size(const struct offers *offers, uint64_t mib)
{
    VEC_FOREACH(offer, &offers->list)
        if (offer->sharing == SHARING_MPS && offer->fit.up_to.of[MEASURE_MEMORY] == mib)
            return true;
    return false;
}

static void check_sizes(const struct subject *subject, const struct share_config *shares)
{
    VEC_FOREACH(mib, &shares->sizes_mib) {
        CLEANUP_FREE char *size = quantity_from_mib(*mib);

        if (!offers_size(subject->offers, *mib))
            warn(subject, "GPU %u has no room for a share of %s beside %s, so that size is never offered",
                 subject->card->index, size,
                 shares->sizes_fixed && shares->sizes_mib.count > 1
                     ? "the driver, the MPS server and the larger sizes (offers may not overlap here)"
                     : "the driver and the MPS server");
    }
}

static void check_floor(const struct subject *subject)
{
    VEC_FOREACH(offer, &subject->offers->list)
        if (offer->sharing == SHARING_MPS && offer->shares == 1 && offer->memory_mib < MEMORY_MIN_MIB)
            warn(subject,
                 "%u shares of %s have %" PRIu64 "Mi each, which is under the %dMi that CUDA itself needs; "
                 "lower \"replicas\"",
                 offer->replicas, offer->profile ? offer->profile->name : subject->card->product,
                 offer->memory_mib, MEMORY_MIN_MIB);
}

static void check_clients(const struct subject *subject, const struct card_config *asked)
{
    VEC_FOREACH(slice, &asked->slices) {
        const struct profile *profile = card_profile(subject->card, slice->profile_id);
        unsigned limit = mps_client_limit(subject->card, profile);

        if (profile && slice->shares.sharing == SHARING_MPS && slice->shares.replicas > limit)
            warn(subject, "a %s slice takes at most %u MPS clients, so it has %u shares and not %u",
                 profile->name, limit, limit, slice->shares.replicas);
    }
}

/* Eighths are the default, so the policy makes no promise about them. */
static bool names_mps_shares(const struct share_config *shares)
{
    return shares->sharing == SHARING_MPS && (shares->replicas || shares->sizes_mib.count);
}

static bool config_names_mps_shares(const struct card_config *config)
{
    VEC_FOREACH(slice, &config->slices)
        if (names_mps_shares(&slice->shares))
            return true;
    return names_mps_shares(&config->shares);
}

void warn_of_unusable_shares(struct decisions *decisions, const struct inventory *inventory, bool overlap)
{
    for (size_t i = 0; i < decisions->share_sources.count; i++) {
        const struct card *card = &inventory->cards.items[i];
        const struct card_config *asked = &decisions->card_configs.items[i];

        if (asked->excluded || !config_names_mps_shares(asked))
            continue;

        CLEANUP(card_config_clear) struct card_config config = card_config_copy(asked);

        card_config_adapt(&config, card, &(struct card_constraints){.overlap = overlap}, NULL);

        CLEANUP(offers_clear) struct offers offers = offers_make(card, &config);
        struct subject subject = {card, &offers, decisions->share_sources.items[i], &decisions->warnings};

        check_sizes(&subject, config.slices.count ? &config.slices.items[0].shares : &config.shares);
        check_floor(&subject);
        check_clients(&subject, asked);
    }
}
