/* ResourceClaims and their opaque config, on a node that has every kind of offer. */
#include "core/ledger/grant.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"
#include "support/offering.h"

DEFINE_JSON_MUTATOR

static const char rules[] = "version: gpucarve.io/v1\n"
                            "cards:\n"
                            "- {match: {index: [1]}, mig: {1g.6gb: 4}, mps: {replicas: 2}}\n"
                            "- {match: {index: [3]}, timeSlicing: {replicas: 4}}\n";

static const struct catalog *node_catalog(void)
{
    static struct offering offering;
    CLEANUP(policy_freep) struct policy *policy = NULL;
    ERROR(err);

    if (!offering.offers)
        REQUIRE(policy_parse_key("p.yaml", NULL, rules, strlen(rules), &policy, &err) == 0 &&
                offering_make(policy, "a30:2,t4:2,h100-80gb:1", true, &offering, &err) == 0);
    return &offering.catalog;
}

/* Whatever the config says, the pieces fit their card together, and none is allowed more than its offer. */
static void check_card(const struct grant *grant, const struct listing *listing)
{
    struct usage held = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        const struct offer *offer = offers_find(listing->offers, piece->offer);

        if (!offer || piece->role != ROLE_WORK)
            continue;
        REQUIRE(counters_allow(&listing->offers->counters, &held, &offer->usage));
        REQUIRE(piece->cap.memory_mib > 0 && piece->cap.memory_mib <= offer->memory_mib);
        REQUIRE(piece->cap.compute_percent <= 100);
        usage_add(&held, &offer->usage);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct catalog *catalog = node_catalog();
    CLEANUP(grant_clear) struct grant grant = {0};
    json_auto_t *claim = NULL;
    ERROR(err);

    if (json_parse((const char *)data, size, &claim, &err) < 0 ||
        grant_of_claim(claim, "n", catalog, &grant, &err) < 0)
        return 0;
    VEC_FOREACH(listing, &catalog->listings)
        check_card(&grant, listing);
    return 0;
}
