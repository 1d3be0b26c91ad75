/* A set of offers fits the counters exactly when the hardware can hold it. The hardware's side is written
 * here from NVIDIA's rules, and knows nothing of counters. */
#include "core/card/models.h"
#include "core/offer/shares.h"
#include "support/offering.h"
#include "support/test.h"

#define SET_MAX 64
#define ROUNDS 300

struct set {
    const struct offer *offers[SET_MAX];
    size_t count;
};

static bool takes_all_media(const struct profile *profile)
{
    return strstr(profile->name, "+me.all");
}

static bool same_slice(const struct offer *a, const struct offer *b)
{
    return a->profile == b->profile && a->start == b->start;
}

static bool slices_coexist(const struct offer *a, const struct offer *b)
{
    return !(placement_units(a->profile, a->start) & placement_units(b->profile, b->start)) &&
           !(takes_all_media(a->profile) && !has_suffix(b->profile->name, "-me")) &&
           !(takes_all_media(b->profile) && !has_suffix(a->profile->name, "-me")) &&
           !(a->profile->engines[ENGINE_OFA] && b->profile->engines[ENGINE_OFA]);
}

static bool can_coexist(const struct offer *a, const struct offer *b)
{
    if (same_slice(a, b))
        return a->sharing != SHARING_NONE && a->sharing == b->sharing;
    return a->profile && b->profile && slices_coexist(a, b);
}

/* Whether the shares of the device that `like` is on come to no more than it has. */
static bool shares_fit(const struct set *set, const struct offer *like)
{
    uint64_t fraction = 0;
    unsigned clients = 0;

    for (size_t i = 0; i < set->count; i++)
        if (same_slice(set->offers[i], like)) {
            fraction += set->offers[i]->fit.up_to.of[MEASURE_FRACTION];
            clients++;
        }
    return fraction <= WHOLE_PPM && (like->sharing != SHARING_MPS || clients <= MPS_CLIENTS_MAX);
}

static bool hardware_holds(const struct card *card, const struct set *set)
{
    unsigned compute_slices = 0;

    for (size_t i = 0; i < set->count; i++) {
        const struct offer *offer = set->offers[i];
        unsigned alike = 1;

        for (size_t j = 0; j < i; j++) {
            if (!can_coexist(offer, set->offers[j]))
                return false;
            alike += set->offers[j]->profile == offer->profile;
        }
        if (offer->profile ? alike > offer->profile->max_instances : !shares_fit(set, offer))
            return false;
        compute_slices += offer->profile ? offer->profile->compute_slices : 0;
    }
    return !compute_slices || compute_slices <= card_full_profile(card)->compute_slices;
}

static bool agree(const struct card *card, const struct offers *offers, const struct set *set,
                  const struct usage *held)
{
    bool allowed = counters_allow(&offers->counters, held, &set->offers[set->count - 1]->usage);

    if (allowed != hardware_holds(card, set)) {
        CLEANUP(text_clear) struct text names = {0};

        for (size_t i = 0; i < set->count; i++)
            text_join(&names, ", ", "%s", set->offers[i]->name);
        fail_msg("on %s the counters %s %s", card->product, allowed ? "allow" : "refuse", names.data);
    }
    return allowed;
}

/* Returns how many sets fit. Each that does not is one offer away from one that does. */
static unsigned try_every_set(const struct card *card, const struct offers *offers, struct set *set,
                              size_t from, const struct usage *held)
{
    unsigned fitting = 0;

    set->count++;
    for (size_t i = from; i < offers->list.count; i++) {
        struct usage more = *held;

        set->offers[set->count - 1] = &offers->list.items[i];
        if (!agree(card, offers, set, held))
            continue;
        usage_add(&more, &offers->list.items[i].usage);
        fitting += 1 + try_every_set(card, offers, set, i + 1, &more);
    }
    set->count--;
    return fitting;
}

TEST(every_set_of_slices_fits_exactly_when_the_hardware_holds_it)
{
    CLEANUP(strings_clear) strings models = models_names();
    unsigned cards_with_mig = 0;

    VEC_FOREACH(model, &models) {
        CLEANUP(offering_clear)
        struct offering node = offering_of(*model, "cards: [{mig: on-demand, allowReset: true}]", true);
        const struct card *card = node.inventory.cards.items;

        if (!card->profiles.count)
            continue;
        cards_with_mig++;
        assert_true(try_every_set(card, node.cards.items, &(struct set){0}, 0, &(struct usage){0}) > 50);
    }
    assert_int_equal(cards_with_mig, 13);
}

/* Fills the card in a random order. Returns the memory of the MPS shares that it took. */
static uint64_t fill_at_random(const struct card *card, struct offers *offers, uint64_t *seed)
{
    struct usage held = {0};
    struct set set = {0};
    uint64_t shared_mib = 0;

    VEC_FOREACH(offer, &offers->list)
        offer->held = false;
    for (size_t tries = 0; tries < 2 * offers->list.count; tries++) {
        struct offer *offer = &offers->list.items[random_below(seed, (unsigned)offers->list.count)];

        if (offer->held)
            continue;
        set.offers[set.count++] = offer;
        offer->held = agree(card, offers, &set, &held);
        if (offer->held) {
            usage_add(&held, &offer->usage);
            shared_mib += offer->sharing == SHARING_MPS ? offer->memory_mib : 0;
        } else {
            set.count--;
        }
    }
    return shared_mib;
}

TEST(shares_slices_and_the_whole_card_fit_exactly_when_the_hardware_holds_them)
{
    static const char *const ways[] = {"mps: on", "mps: {replicas: 6}", "timeSlicing: {replicas: 10}",
                                       "mps: {sizes: [1Gi, 3Gi, 6Gi]}"};
    CLEANUP(strings_clear) strings models = models_names();
    uint64_t seed = 1;

    strings_remove(&models, "dgx-display");
    VEC_FOREACH(model, &models)
        for (size_t w = 0; w < COUNT_OF(ways); w++) {
            CLEANUP_FREE char *policy = xasprintf("cards: [{mig: on-demand, allowReset: true, %s}]", ways[w]);
            CLEANUP(offering_clear) struct offering node = offering_of(*model, policy, true);
            const struct card *card = node.inventory.cards.items;

            for (int round = 0; round < ROUNDS; round++) {
                uint64_t shared_mib = fill_at_random(card, node.cards.items, &seed);

                assert_true(!shared_mib || shared_mib + card->reserved_mib + 256 <= card->memory_mib);
            }
        }
}

TEST(the_shares_of_one_slice_take_nothing_from_another)
{
    CLEANUP(offering_clear)
    struct offering node = offering_of("h100-80gb", "cards: [{mig: {3g.40gb: 2}, mps: on}]", true);
    const struct counters *counters = &node.cards.items->counters;
    const struct usage *held = &offering_find(&node, "gpu-0-mig-3g40gb-9-0-mps-5of8-0")->usage;

    assert_true(counters_allow(counters, held, &offering_find(&node, "gpu-0-mig-3g40gb-9-4")->usage));
    assert_true(
        counters_allow(counters, held, &offering_find(&node, "gpu-0-mig-3g40gb-9-0-mps-3of8-0")->usage));
    assert_false(
        counters_allow(counters, held, &offering_find(&node, "gpu-0-mig-3g40gb-9-0-mps-4of8-0")->usage));
    assert_false(counters_allow(counters, held, &offering_find(&node, "gpu-0-mig-3g40gb-9-0")->usage));
}

TEST(without_counters_all_offers_can_be_held_at_once)
{
    static const char *const policies[] = {"", "cards: [{mps: {replicas: 4}}]",
                                           "cards: [{mps: {sizes: [2Gi, 6Gi]}}]",
                                           "cards: [{timeSlicing: {replicas: 4}}]"};

    for (size_t p = 0; p < COUNT_OF(policies); p++) {
        CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb,l4", policies[p], false);

        VEC_FOREACH(listing, &node.catalog.listings) {
            struct set set = {0};

            VEC_FOREACH(offer, &listing->offers->list)
                set.offers[set.count++] = offer;
            assert_true(set.count > 0 && hardware_holds(listing->card, &set));
            assert_int_equal(listing->offers->counters.count, 0);
        }
    }
}

TEST(the_shares_of_a_slice_never_outnumber_its_mps_clients)
{
    static const char *const ways[] = {"on", "{sizes: [256Mi]}", "{replicas: 48}"};

    for (size_t i = 0; i < 2 * COUNT_OF(ways); i++) {
        CLEANUP_FREE char *policy = xasprintf("cards: [{mig: {1g.10gb: 1}, mps: %s}]", ways[i / 2]);
        CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", policy, i % 2 || i < 2);
        unsigned clients = 0;

        VEC_FOREACH(offer, &node.cards.items->list)
            if (offer->sharing == SHARING_MPS && is_free(node.cards.items, offer)) {
                offer->held = true;
                clients++;
            }
        assert_int_equal(clients, 48 / 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shares_of_a_slice_never_outnumber_its_mps_clients),
        cmocka_unit_test(every_set_of_slices_fits_exactly_when_the_hardware_holds_it),
        cmocka_unit_test(shares_slices_and_the_whole_card_fit_exactly_when_the_hardware_holds_them),
        cmocka_unit_test(the_shares_of_one_slice_take_nothing_from_another),
        cmocka_unit_test(without_counters_all_offers_can_be_held_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
