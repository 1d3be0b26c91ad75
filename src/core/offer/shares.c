#include "core/offer/shares.h"

#include "base/quantity.h"

#include <inttypes.h>
#include <sys/param.h>

#define EIGHTHS 8
/* For the MPS server's own context. NVIDIA's MIG guide shows one that uses 60 MiB. */
#define MPS_SERVER_MIB 256
/* Stands for the driver's reserve on a card that does not report it. */
#define UNKNOWN_RESERVE_MIB 256

struct share_source share_source_of(const struct card *card, const struct profile *profile,
                                    uint64_t memory_mib)
{
    /* A profile's memory leaves out the reserve already. */
    uint64_t reserved_mib = profile ? 0 : card->reserved_mib ? card->reserved_mib : UNKNOWN_RESERVE_MIB;

    return (struct share_source){.is_slice = profile,
                                 .memory_mib = memory_mib,
                                 .mps_mib = memory_mib - MIN(memory_mib, reserved_mib + MPS_SERVER_MIB),
                                 .mps_clients = mps_client_limit(card, profile)};
}

static void divide_equally(struct division *division, const struct share_config *config, uint64_t pool_mib,
                           unsigned most_offers)
{
    bool mps = config->sharing == SHARING_MPS;
    unsigned most_shares =
        config->one_at_a_time || config->sizes_fixed ? 1 : MIN(config->replicas, CLAIM_SHARES_MAX);
    unsigned spare = most_offers > config->replicas ? most_offers - config->replicas : 0;

    division->budget = config->replicas;
    division->replaces_whole = true;
    for (unsigned k = 1; k <= most_shares; k++) {
        unsigned count = k == 1 ? config->replicas : MIN(config->replicas / k, spare / (most_shares - 1));
        uint64_t memory_mib = mps ? pool_mib * k / config->replicas : pool_mib;

        if (count)
            VEC_PUSH(&division->sizes,
                     {.label = xasprintf("%s-%uof%u", mps ? "mps" : "ts", k, config->replicas),
                      .resource_name = xstrdup(config->resource_name),
                      .count = count,
                      .part = k,
                      .shares = k,
                      .memory_mib = memory_mib,
                      .rated_mib = rated_mib(memory_mib)});
    }
    division->overlaps = division->sizes.count > 1;
}

/* Seven slices, each in eighths, would be too many offers. The largest sizes are then left out, and the whole
 * slice serves those requests. */
static void divide_in_eighths(struct division *division, const struct share_source *source,
                              unsigned most_offers)
{
    /* A card counts in millionths, so that exact shares can use the same counters. */
    division->budget = source->is_slice ? EIGHTHS : WHOLE_PPM;
    division->overlaps = true;
    for (unsigned k = 1, offers = 0; k < EIGHTHS && (offers += EIGHTHS / k) <= most_offers; k++)
        VEC_PUSH(&division->sizes, {.label = xasprintf("mps-%uof%u", k, EIGHTHS),
                                    .count = EIGHTHS / k,
                                    .part = k * (division->budget / EIGHTHS),
                                    .memory_mib = source->mps_mib * k / EIGHTHS,
                                    .rated_mib = rated_mib(source->mps_mib * k / EIGHTHS)});
}

static uint64_t greatest_divisor(uint64_t a, uint64_t b)
{
    return b ? greatest_divisor(b, a % b) : a;
}

/* Takes each size in turn, the largest first, for as long as any fits. */
static void fix_counts(struct division *division, unsigned most_clients)
{
    uint32_t left = division->budget;
    unsigned clients = 0;

    while (left >= division->sizes.items[0].part && clients < most_clients)
        for (size_t i = division->sizes.count; i-- > 0 && clients < most_clients;) {
            struct share_size *size = &division->sizes.items[i];

            if (size->part <= left) {
                left -= size->part;
                size->count++;
                clients++;
            }
        }
    VEC_FOREACH(size, &division->sizes)
        if (size->rated_mib % MIB_PER_GIB == 0)
            size->resource_name = xasprintf(RESOURCE_GPU "-%" PRIu64 "gb", size->rated_mib / MIB_PER_GIB);
    division->replaces_whole = true;
}

/* People expect two 40Gi shares from an "80 GB" card. So sizes may add up to the rated memory, and each then
 * gives up its part of the shortfall, which is never over 5%. */
static void divide_by_sizes(struct division *division, const struct share_config *config,
                            const struct share_source *source, unsigned most_offers)
{
    uint64_t pool_mib = source->mps_mib;
    uint64_t budget_mib = MIN(rated_mib(source->memory_mib), pool_mib * 100 / 95), step_mib = 0;

    VEC_FOREACH(mib, &config->sizes_mib)
        if (*mib <= budget_mib)
            step_mib = greatest_divisor(*mib, step_mib);
    if (!step_mib)
        return;
    division->budget = (uint32_t)(budget_mib / step_mib);
    budget_mib = division->budget * step_mib;

    VEC_FOREACH(mib, &config->sizes_mib)
        if (*mib <= budget_mib && division->sizes.count < most_offers)
            VEC_PUSH(&division->sizes, {.label = xasprintf("mps-%" PRIu64 "mi", *mib),
                                        .part = (uint32_t)(*mib / step_mib),
                                        .memory_mib = *mib * MIN(pool_mib, budget_mib) / budget_mib,
                                        .rated_mib = *mib});
    if (!division->sizes.count)
        return;
    if (config->sizes_fixed) {
        fix_counts(division, source->mps_clients);
        return;
    }
    /* The largest need the fewest offers, and leave the rest to the smallest. */
    for (unsigned left = (unsigned)division->sizes.count; left > 0; left--) {
        struct share_size *size = &division->sizes.items[left - 1];

        size->count = MIN(MIN(division->budget / size->part, MPS_CLIENTS_MAX), most_offers / left);
        most_offers -= size->count;
    }
    division->overlaps = true;
}

struct division division_make(const struct share_config *config, const struct share_source *source,
                              unsigned most_offers)
{
    uint64_t pool_mib = config->sharing == SHARING_MPS ? source->mps_mib : source->memory_mib;
    struct division division = {0};

    if (config->sharing == SHARING_NONE)
        return division;
    if (config->replicas)
        divide_equally(&division, config, pool_mib, most_offers);
    else if (config->sizes_mib.count)
        divide_by_sizes(&division, config, source, most_offers);
    else
        divide_in_eighths(&division, source, most_offers);
    if (config->sharing == SHARING_MPS && division.overlaps && division.sizes.count &&
        division.budget / division.sizes.items[0].part > source->mps_clients)
        division.client_limit = source->mps_clients;
    return division;
}

static void share_size_clear(struct share_size *size)
{
    free(size->label);
    free(size->resource_name);
}

void division_clear(struct division *division)
{
    VEC_CLEAR(&division->sizes, share_size_clear);
}
