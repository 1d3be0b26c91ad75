#include "core/card/models.h"
#include "support/planning.h"
#include "support/test.h"

static void check_slices(const char *policy, const struct inventory *inventory, const char *expected)
{
    CLEANUP(decisions_clear) struct decisions decisions = decide(policy, inventory);
    CLEANUP(text_clear) struct text slices = {0};

    VEC_FOREACH(slice, &decisions.card_configs.items[0].slices)
        text_join(&slices, " ", "%s@%u", card_profile(inventory->cards.items, slice->profile_id)->name,
                  slice->start);
    assert_int_equal(decisions.card_configs.items[0].layout, LAYOUT_FIXED);
    assert_string_equal(slices.data ? slices.data : "", expected);
}

TEST(a_layout_is_found_where_placing_in_turn_would_fail)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb");

    check_slices("cards: [{mig: {3g.40gb: 1, 2g.20gb: 2}}]", &inventory, "2g.20gb@0 2g.20gb@2 3g.40gb@4");
    check_slices("cards: [{mig: {3g.40gb: 1, 4g.40gb: 1, 1g.10gb: 0}}]", &inventory, "4g.40gb@0 3g.40gb@4");
}

TEST(slices_that_the_new_layout_also_has_stay_where_they_are)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb");

    add_slice(inventory.cards.items, "3g.40gb", 0);
    add_slice(inventory.cards.items, "1g.10gb", 5);
    add_slice(inventory.cards.items, "1g.10gb", 4);
    check_slices("cards: [{mig: {3g.40gb: 1, 1g.10gb: 3}}]", &inventory,
                 "3g.40gb@0 1g.10gb@4 1g.10gb@5 1g.10gb@6");
    check_slices("cards: [{mig: {4g.40gb: 1, 1g.10gb: 2}}]", &inventory, "4g.40gb@0 1g.10gb@4 1g.10gb@5");
}

TEST(a_card_that_lists_no_profiles_yet_gets_an_empty_layout)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("t4");

    inventory.cards.items[0].mig = MIG_OFF;
    check_slices("cards: [{mig: {1g.5gb: 7}}]", &inventory, "");
}

/* Cuts up an empty card at random. Gives the policy that asks for as many slices of each profile. */
static char *cut_at_random(struct card *card, uint64_t *seed)
{
    CLEANUP(text_clear) struct text counts = {0};
    unsigned compute_left = card_full_profile(card)->compute_slices;
    uint32_t taken = 0;

    VEC_FOREACH(profile, &card->profiles) {
        unsigned count = 0;

        for (unsigned start = 0; has_suffix(profile->name, "gb") && start < 32; start++) {
            if (!(profile->starts >> start & 1) || taken & placement_units(profile, start) ||
                profile->compute_slices > compute_left || random_below(seed, 3))
                continue;
            taken |= placement_units(profile, start);
            compute_left -= profile->compute_slices;
            add_slice(card, profile->name, start);
            count++;
        }
        text_join(&counts, ", ", "%s: %u", profile->name, count);
    }
    return xasprintf("cards: [{mig: {%s}}]", counts.data);
}

static void check_same_plan(const char *policy, const struct inventory *inventory,
                            const struct card_config *expected)
{
    CLEANUP(decisions_clear) struct decisions again = decide(policy, inventory);

    assert_true(card_config_equal(again.card_configs.items, expected));
}

static void bring_to_plan_step_by_step(const char *policy, struct inventory *inventory)
{
    CLEANUP(decisions_clear) struct decisions decisions = decide(policy, inventory);
    const struct card_config *config = decisions.card_configs.items;
    struct card *card = inventory->cards.items;
    uint32_t taken = 0;

    for (size_t i = card->slices.count; i-- > 0;) {
        struct slice *slice = &card->slices.items[i];

        if (card_config_slice(config, slice->profile_id, slice->start))
            continue;
        free(slice->instances.items[0].uuid);
        VEC_FREE(&slice->instances);
        VEC_REMOVE(&card->slices, slice);
        check_same_plan(policy, inventory, config);
    }
    VEC_FOREACH(slice, &config->slices) {
        const struct profile *profile = card_profile(card, slice->profile_id);

        assert_true(profile->starts >> slice->start & 1);
        assert_false(taken & placement_units(profile, slice->start));
        taken |= placement_units(profile, slice->start);
        if (!card_slice(card, slice->profile_id, slice->start))
            add_slice(card, profile->name, slice->start);
        check_same_plan(policy, inventory, config);
    }
}

TEST(any_layout_that_exists_is_found_and_does_not_change_on_the_way)
{
    static const char *const models[] = {"a100-40gb", "a30", "h100-80gb", "rtx-pro-6000-blackwell"};
    uint64_t seed = 1;

    for (unsigned round = 0; round < 60; round++) {
        CLEANUP(inventory_clear) struct inventory before = inventory_of(models[round % COUNT_OF(models)]);
        CLEANUP(inventory_clear) struct inventory after = inventory_of(models[round % COUNT_OF(models)]);
        CLEANUP_FREE char *policy = cut_at_random(after.cards.items, &seed);

        free(cut_at_random(before.cards.items, &seed));
        bring_to_plan_step_by_step(policy, &before);
        assert_int_equal(before.cards.items[0].slices.count, after.cards.items[0].slices.count);
    }
}

TEST(every_known_profile_fits_as_often_as_it_is_listed)
{
    CLEANUP(strings_clear) strings names = models_names();

    VEC_FOREACH(name, &names) {
        CLEANUP(inventory_clear) struct inventory inventory = inventory_of(*name);

        VEC_FOREACH(profile, &inventory.cards.items[0].profiles)
            assert_int_equal(mig_layout_capacity(inventory.cards.items, profile), profile->max_instances);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layout_is_found_where_placing_in_turn_would_fail),
        cmocka_unit_test(slices_that_the_new_layout_also_has_stay_where_they_are),
        cmocka_unit_test(a_card_that_lists_no_profiles_yet_gets_an_empty_layout),
        cmocka_unit_test(any_layout_that_exists_is_found_and_does_not_change_on_the_way),
        cmocka_unit_test(every_known_profile_fits_as_often_as_it_is_listed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
