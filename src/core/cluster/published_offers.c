#include "core/cluster/published_offers.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/dra/device.h"

#include <sys/param.h>

#define EIGHTHS ((uint64_t)8)
#define UNITS_STEP 4
#define UNITS_MAX 32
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

/* The placement and the replicas are only in the name: -mig-1g10gb-19-4-ts-1of2-0. */
static void read_name(struct listed *offer)
{
    CLEANUP(strings_clear) strings parts = strings_split(offer->suffix, "-");
    size_t share_parts = offer->sharing == SHARING_NONE ? 0 : 3;
    uint64_t number;

    if (offer->profile && parts.count > share_parts &&
        parse_unsigned(parts.items[parts.count - share_parts - 1], UNITS_MAX - 1, &number))
        offer->start = (unsigned)number;

    const char *of = offer->shares && parts.count >= 2 ? strstr(parts.items[parts.count - 2], "of") : NULL;
    if (of && parse_unsigned(of + 2, AMOUNT_MAX, &number))
        offer->replicas = (unsigned)number;
}

static struct listed read_offer(const json_t *json, const struct counters *counters)
{
    struct listed offer = {
        .suffix = json_string_at(json, "suffix"),
        .profile = json_string_at(json, "profile"),
        .shares = (unsigned)number_at(json, "shares"),
        .resource_name = json_string_at(json, "resourceName"),
        .family = json_string_at(json, "family") ? json_string_at(json, "family") : RESOURCE_GPU,
        .closed = json_string_at(json, "closed"),
        .sized = number_at(json, fit_attributes[MEASURE_MEMORY].up_to) > 0,
        .rank = (unsigned)number_at(json, "rank"),
        .usable_mib = amount_of(json_string_at(json, "memory"), MIB),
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
    if (offer.sharing != SHARING_TIME_SLICING)
        offer.rated_mib = offer.sized ? offer.fit.up_to.of[MEASURE_MEMORY] : rated_mib(offer.usable_mib);
    read_name(&offer);
    return offer;
}

/* No device says it outright unless the card is offered whole. Else it follows from a piece's part of the
 * card or, failing that, is what the slices add up to. */
static uint64_t card_memory(const struct shape *shape)
{
    uint64_t scaled = 0, slices[UNITS_MAX] = {0}, sum = 0;

    VEC_FOREACH(offer, &shape->offers) {
        uint64_t part_ppm = offer->fit.up_to.of[MEASURE_FRACTION];

        if (!offer->profile && offer->sharing != SHARING_MPS)
            return offer->sized ? offer->rated_mib : rated_mib(offer->usable_mib);
        if (part_ppm)
            scaled = MAX(scaled, offer->rated_mib * WHOLE_PPM / part_ppm);
        slices[offer->start] = MAX(slices[offer->start], rated_mib(offer->usable_mib));
    }
    for (size_t i = 0; i < UNITS_MAX; i++)
        sum += slices[i];
    return scaled ? scaled : sum;
}

/* Of the card or slice that the offer is, or shares. */
static uint64_t eighths_of(const struct listed *offer, const struct shape *shape)
{
    uint64_t memory_mib = MAX(shape->memory_mib, 1);
    const char *gb = offer->profile ? strstr(offer->profile, "g.") : NULL;

    if (!gb)
        return EIGHTHS;

    uint64_t nominal_mib = MIN(strtoull(gb + 2, NULL, 10), AMOUNT_MAX) * MIB_PER_GIB;
    return MIN(MAX((nominal_mib * EIGHTHS + memory_mib / 2) / memory_mib, 1), EIGHTHS);
}

/* Placements count 4, 8 or 12 units to a card. It is the fewest at which every slice ends within the card,
 * and has a unit for each of its compute slices. */
static uint64_t card_units(const struct shape *shape)
{
    uint64_t units = UNITS_STEP;

    VEC_FOREACH(offer, &shape->offers) {
        uint64_t eighths = eighths_of(offer, shape);
        uint64_t compute = offer->profile ? MIN(strtoull(offer->profile, NULL, 10), UNITS_MAX) : 0;

        while (units < UNITS_MAX &&
               (offer->start * EIGHTHS > (EIGHTHS - eighths) * units || compute * EIGHTHS > eighths * units))
            units += UNITS_STEP;
    }
    return units;
}

static void place_offers(struct shape *shape)
{
    uint64_t units = card_units(shape);

    VEC_FOREACH(offer, &shape->offers) {
        offer->at_ppm = (uint64_t)offer->start * WHOLE_PPM / units;
        offer->part_ppm = offer->sized ? MIN(offer->fit.up_to.of[MEASURE_FRACTION], WHOLE_PPM)
                                       : eighths_of(offer, shape) * WHOLE_PPM / EIGHTHS;
        if (!offer->sized && offer->replicas)
            offer->part_ppm = offer->part_ppm * MIN(offer->shares, offer->replicas) / offer->replicas;
    }
}

struct shape *shape_new(json_t *offer_blocks, json_t *counter_block)
{
    struct shape *shape = xcalloc(1, sizeof(*shape));
    const char *name;
    json_t *counter;

    json_object_foreach(json_array_get(counter_block, 1), name, counter)
        if (shape->counters.count < COUNTERS_MAX)
            counters_add(&shape->counters, (uint32_t)amount_of(json_string_at(counter, "value"), 1), "%s",
                         name);
    JSON_FOREACH(block, offer_blocks)
        JSON_FOREACH(offer, json_array_get(block, 1))
            VEC_PUSH(&shape->offers, read_offer(offer, &shape->counters));
    shape->memory_mib = card_memory(shape);
    place_offers(shape);
    return shape;
}

void shape_free(struct shape *shape)
{
    VEC_FREE(&shape->offers);
    counters_clear(&shape->counters);
    free(shape);
}

const char *listed_isolation(const struct listed *offer)
{
    if (offer->sharing != SHARING_NONE)
        return sharing_name(offer->sharing);
    return offer->profile ? "mig" : "card";
}

char *listed_label(const struct listed *offer)
{
    CLEANUP_FREE char *memory = format_memory(offer->rated_mib);

    if (offer->sharing == SHARING_TIME_SLICING)
        return xasprintf("%u/%u time", offer->shares, offer->replicas);
    return xasprintf("%s %s", offer->rated_mib ? memory : "whole",
                     offer->sharing == SHARING_MPS ? "MPS"
                     : offer->profile              ? "slice"
                                                   : "card");
}
