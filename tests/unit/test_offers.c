#include "core/card/models.h"
#include "support/offering.h"
#include "support/planning.h"
#include "support/test.h"

/* The open offers that a request for that much memory selects, in the scheduler's order. */
static void check_fit(const struct offering *node, uint64_t mib, const char *expected)
{
    CLEANUP(text_clear) struct text names = {0};

    VEC_FOREACH(offer, &node->cards.items->list)
        if (offer->sized && !offer->closed && fit_serves(&offer->fit, &(struct size){{mib}}))
            text_join(&names, " ", "%s", offer->name + strlen("gpu-"));
    assert_string_equal(names.data ? names.data : "", expected);
}

TEST(a_size_selects_the_smallest_slices_that_are_rated_for_it)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", "", true);

    check_fit(&node, 10240,
              "0-mig-1g10gb-19-4 0-mig-1g10gb-19-5 0-mig-1g10gb-19-6 0-mig-1g10gb-19-0 0-mig-1g10gb-19-1 "
              "0-mig-1g10gb-19-2 0-mig-1g10gb-19-3");
    check_fit(&node, 10240 + 1, "0-mig-1g20gb-15-6 0-mig-2g20gb-14-4 0-mig-2g20gb-14-0 0-mig-2g20gb-14-2");
    check_fit(&node, 40960, "0-mig-3g40gb-9-4 0-mig-4g40gb-5-0");
    check_fit(&node, 40960 + 1, "0");
    check_fit(&node, 81920, "0");
    check_fit(&node, 81920 + 1, "");
}

TEST(every_size_up_to_the_card_has_offers_of_one_size_with_a_rank_each)
{
    CLEANUP(strings_clear) strings models = models_names();

    VEC_FOREACH(model, &models) {
        CLEANUP(offering_clear)
        struct offering node = offering_of(*model, "cards: [{allowReset: true}]", true);
        const struct card *card = node.inventory.cards.items;

        for (uint64_t mib = 256; !card_is_display(card) && mib <= rated_mib(card->memory_mib); mib += 256) {
            uint64_t chosen_mib = 0, ranks = 0;

            VEC_FOREACH(offer, &node.cards.items->list) {
                if (!offer->sized || !fit_serves(&offer->fit, &(struct size){{mib}}))
                    continue;
                assert_true(offer->memory_mib * 100 >= mib * 94);
                assert_true(!chosen_mib || chosen_mib == offer->memory_mib);
                assert_true(offer->sharing != SHARING_NONE || !(ranks >> offer->rank & 1));
                chosen_mib = offer->memory_mib;
                ranks |= 1U << offer->rank;
            }
            assert_true(chosen_mib);
        }
    }
}

TEST(memory_is_rated_up_only_when_it_is_within_five_percent)
{
    assert_int_equal(rated_mib(40448), 40960);
    assert_int_equal(rated_mib(9728), 10240);
    assert_int_equal(rated_mib(9727), 9727);
    assert_int_equal(rated_mib(16384), 16384);
}

TEST(a_time_sliced_share_serves_no_size)
{
    CLEANUP(offering_clear)
    struct offering node = offering_of("l4", "cards: [{timeSlicing: {replicas: 4}}]", true);

    check_fit(&node, 1024, "");
    assert_int_equal(count_free(node.cards.items, "nvidia.com/gpu.shared"), 4);
    assert_int_equal(count_free(node.cards.items, "nvidia.com/gpu"), 0);
}

TEST(in_a_fixed_layout_any_larger_slice_serves_smallest_first)
{
    CLEANUP(offering_clear)
    struct offering node = offering_of("h100-80gb", "cards: [{mig: {4g.40gb: 1, 2g.20gb: 1}}]", true);

    check_fit(&node, 5120, "0-mig-2g20gb-14-4 0-mig-4g40gb-5-0");
    check_fit(&node, 30720, "0-mig-4g40gb-5-0");
}

TEST(a_slice_that_others_made_is_offered_and_closes_what_it_overlaps)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", "", true);
    struct card *card = node.inventory.cards.items;

    add_slice(card, "3g.40gb", 0);
    offers_respect(node.cards.items, card, card->slices.items, card->slices.count);
    check_fit(&node, 40960, "0-mig-3g40gb-9-4 0-mig-3g40gb-9-0");
    check_fit(&node, 20480, "0-mig-1g20gb-15-6 0-mig-2g20gb-14-4 0-mig-3g40gb-9-0");
    check_fit(&node, 81920, "");
}

TEST(a_card_that_cannot_report_its_memory_serves_sizes_once_the_policy_gives_it)
{
    CLEANUP(offering_clear) struct offering silent = offering_of("gb10", "", true);
    CLEANUP(offering_clear) struct offering told = offering_of("gb10", "cards: [{memory: 120Gi}]", true);

    check_fit(&silent, 1024, "");
    assert_int_equal(count_free(silent.cards.items, "nvidia.com/gpu"), 1);
    check_fit(&told, 71680, "0-mps-5of8-0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_size_selects_the_smallest_slices_that_are_rated_for_it),
        cmocka_unit_test(every_size_up_to_the_card_has_offers_of_one_size_with_a_rank_each),
        cmocka_unit_test(memory_is_rated_up_only_when_it_is_within_five_percent),
        cmocka_unit_test(a_time_sliced_share_serves_no_size),
        cmocka_unit_test(in_a_fixed_layout_any_larger_slice_serves_smallest_first),
        cmocka_unit_test(a_slice_that_others_made_is_offered_and_closes_what_it_overlaps),
        cmocka_unit_test(a_card_that_cannot_report_its_memory_serves_sizes_once_the_policy_gives_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
