#include "core/cluster/published_offers.h"

#include "base/quantity.h"
#include "core/dra/device.h"

#include <sys/param.h>

/* Far above any card. It keeps the arithmetic on a device that someone made up from overflowing. */
#define AMOUNT_MAX ((uint64_t)1 << 31)

static uint64_t number_at(const json_t *offer, const char *key)
{
    return MIN((uint64_t)json_integer_at(offer, key), AMOUNT_MAX);
}

static uint64_t amount_of(const char *text, uint64_t unit)
{
    struct quantity quantity;
    ERROR(ignored);

    return text && quantity_parse(text, &quantity, &ignored) == 0 ? MIN(quantity.value / unit, AMOUNT_MAX)
                                                                  : 0;
}

/* The placement and the replicas are only in the name: gpu-0-mig-1g10gb-19-4-ts-1of2-0. */
static void read_name(struct offer *offer)
{
    CLEANUP(strings_clear) strings parts = strings_split(offer->name, "-");
    size_t share_parts = offer->sharing == SHARING_NONE ? 0 : 3;
    uint64_t number;

    if (offer->profile && parts.count > share_parts &&
        parse_unsigned(parts.items[parts.count - share_parts - 1], PLACEMENT_UNITS_MAX - 1, &number))
        offer->start = (unsigned)number;

    const char *of = offer->shares && parts.count >= 2 ? strstr(parts.items[parts.count - 2], "of") : NULL;
    if (of && parse_unsigned(of + 2, AMOUNT_MAX, &number))
        offer->replicas = (unsigned)number;
}

static const struct profile *profile_named(struct published_offers *published, const char *name)
{
    if (!name)
        return NULL;
    VEC_FOREACH(profile, &published->profiles)
        if (streq((*profile)->name, name))
            return *profile;
    return *VEC_PUSH(&published->profiles, NEW(struct profile, .name = xstrdup(name)));
}

static struct offer read_offer(struct published_offers *published, const char *card_name, const json_t *json)
{
    const struct counters *counters = &published->offers.counters;
    struct offer offer = {
        .name = xasprintf("%s%s", card_name, json_string_at(json, "suffix")),
        .profile = profile_named(published, json_string_at(json, "profile")),
        .shares = (unsigned)number_at(json, "shares"),
        .resource_name = xstrdup(json_string_at(json, "resourceName")),
        .closed = json_string_at(json, "closed"),
        .limits_container = streq(json_string_at(json, ATTRIBUTE_MEMORY_LIMIT), "container"),
        .sized = number_at(json, fit_attributes[MEASURE_MEMORY].up_to) > 0,
        .rank = (unsigned)number_at(json, "rank"),
        .memory_mib = amount_of(json_string_at(json, "memory"), MIB),
    };

    for (enum sharing sharing = 0; sharing_words[sharing]; sharing++)
        if (streq(json_string_at(json, "sharing"), sharing_words[sharing]))
            offer.sharing = sharing;
    for (int m = 0; m < MEASURE_COUNT; m++) {
        const struct fit_attributes *names = &fit_attributes[m];

        offer.fit.up_to.of[m] = number_at(json, names->up_to);
        offer.fit.above.of[m] = number_at(json, names->above);
        offer.hardware_above.of[m] =
            number_at(json, json_at(json, names->hardware_above) ? names->hardware_above : names->above);
    }
    for (unsigned i = 0; i < counters->count; i++)
        offer.usage.of[i] = (uint32_t)amount_of(
            json_string_at(json_object_get(json_at(json, "counters"), counters->names[i]), "value"), 1);
    read_name(&offer);
    return offer;
}

struct published_offers *published_offers_new(const char *card_name, json_t *offer_blocks,
                                              json_t *counter_block)
{
    struct published_offers *published = xcalloc(1, sizeof(*published));
    struct offers *offers = &published->offers;
    const char *name, *family = RESOURCE_GPU;
    json_t *counter;

    json_object_foreach(json_array_get(counter_block, 1), name, counter)
        if (offers->counters.count < COUNTERS_MAX)
            counters_add(&offers->counters, (uint32_t)amount_of(json_string_at(counter, "value"), 1), "%s",
                         name);
    JSON_FOREACH(block, offer_blocks)
        JSON_FOREACH(offer, json_array_get(block, 1)) {
            VEC_PUSH(&offers->list, read_offer(published, card_name, offer));
            if (json_string_at(offer, "family"))
                family = json_string_at(offer, "family");
        }
    offers->family = xstrdup(family);
    return published;
}

void published_offers_free(struct published_offers *published)
{
    offers_clear(&published->offers);
    VEC_FOREACH(profile, &published->profiles) {
        free((*profile)->name);
        free(*profile);
    }
    VEC_FREE(&published->profiles);
    free(published);
}
