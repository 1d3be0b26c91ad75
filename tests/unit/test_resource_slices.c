/* ResourceSlices against the API server's limits. The end-to-end tests have only Kubernetes 1.34, so this is
 * what holds the layout of 1.35 and later. */
#include "core/card/models.h"
#include "core/dra/resource_slices.h"
#include "core/offer/exact_share.h"
#include "core/offer/share_orders.h"
#include "support/offering.h"
#include "support/test.h"

static const char *const policies[] = {
    "cards: [{allowReset: true}]",
    "cards: [{allowReset: true, mig: on-demand, mps: on}]",
    "cards: [{allowReset: true, mig: on-demand, mps: {replicas: 48}}]",
    "cards: [{allowReset: true, mig: on-demand, mps: {sizes: [256Mi, 1Gi, 3Gi]}}]",
    "cards: [{allowReset: true, mig: on-demand, timeSlicing: {replicas: 64}}]",
    "cards: [{timeSlicing: {replicas: 200}, resourceName: nvidia.com/many}]",
};

static json_t *consumed_by(const json_t *device)
{
    return json_array_get(json_at(device, "consumesCounters"), 0);
}

static void check_device(json_t *device, const json_t *sets, json_t *names)
{
    const char *name = json_string_at(device, "name"), *counter;
    json_t *set = json_object_get(sets, json_string_at(consumed_by(device), "counterSet")), *amount;

    assert_in_range(strlen(name), 1, 63);
    assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-"), strlen(name));
    assert_null(json_object_get(names, name));
    json_object_set_new(names, name, json_true());

    assert_in_range(json_object_size(json_at(device, "attributes")) +
                        json_object_size(json_at(device, "capacity")),
                    1, 32);
    assert_in_range(json_array_size(json_at(device, "consumesCounters")), 0, 1);
    json_object_foreach(json_at(consumed_by(device), "counters"), counter, amount)
        assert_non_null(json_object_get(set, counter));
}

/* Adds each set's counters to `sets` by its name. Returns how many counters that was. */
static size_t gather_sets(json_t *object, json_t *sets)
{
    size_t count = 0;

    JSON_FOREACH(set, json_at(object, "spec.sharedCounters")) {
        assert_in_range(json_object_size(json_at(set, "counters")), 1, 32);
        assert_null(json_object_get(sets, json_string_at(set, "name")));
        json_object_set(sets, json_string_at(set, "name"), json_at(set, "counters"));
        count += json_object_size(json_at(set, "counters"));
    }
    return count;
}

static void check_split(json_t *objects, json_t *names)
{
    json_auto_t *sets = json_object();

    JSON_FOREACH(object, objects) {
        assert_true(!json_at(object, "spec.devices") != !json_at(object, "spec.sharedCounters"));
        assert_in_range(json_array_size(json_at(object, "spec.sharedCounters")), 0, 8);
        gather_sets(object, sets);
    }
    JSON_FOREACH(object, objects)
        JSON_FOREACH(device, json_at(object, "spec.devices")) {
            assert_in_range(json_array_size(json_at(object, "spec.devices")), 2,
                            consumed_by(device) ? 64 : 128);
            check_device(device, sets, names);
        }
}

static void check_combined(json_t *objects, json_t *names)
{
    JSON_FOREACH(object, objects) {
        json_auto_t *sets = json_object();
        size_t consumed = 0;

        assert_in_range(gather_sets(object, sets), 0, 32);
        assert_in_range(json_array_size(json_at(object, "spec.devices")), 2, 128);
        JSON_FOREACH(device, json_at(object, "spec.devices")) {
            consumed += json_object_size(json_at(consumed_by(device), "counters"));
            check_device(device, sets, names);
        }
        assert_in_range(consumed, 0, 1024);
    }
}

/* Orders more exact shares from each card than it can publish. */
static void fill_with_exact_shares(struct offering *node)
{
    VEC_FOREACH(offers, &node->cards) {
        CLEANUP_FREE char *card = xasprintf("gpu-%td", offers - node->cards.items);
        CLEANUP(strings_clear) strings names = {0};
        share_orders orders = {0};

        for (unsigned i = 0; i < 50; i++)
            VEC_PUSH(&names, exact_share_name(card, 200000 + i, "a"));
        VEC_FOREACH(name, &names)
            VEC_PUSH(&orders, {*name, "ns", true});

        CLEANUP(strings_clear) strings chosen = share_orders_choose(&orders, card, offers);

        assert_int_equal(chosen.count, exact_source_of(offers).most);
        share_orders_apply(&chosen, card, offers);
        VEC_FREE(&orders);
    }
}

static void check_pool(const char *gpus, const char *policy, enum pool_layout layout)
{
    CLEANUP(offering_clear) struct offering node = offering_of(gpus, policy, layout != POOL_PLAIN);

    fill_with_exact_shares(&node);

    json_auto_t *objects = pool_resource_slices("node", &node.catalog, layout);
    json_auto_t *names = json_object();

    (layout == POOL_SPLIT ? check_split : check_combined)(objects, names);
    JSON_FOREACH(object, objects) {
        assert_int_equal(json_integer_at(object, "spec.pool.resourceSliceCount"), json_array_size(objects));
        assert_true(layout != POOL_PLAIN || !json_at(object, "spec.sharedCounters"));
    }
    VEC_FOREACH(offers, &node.cards)
        VEC_FOREACH(offer, &offers->list)
            assert_non_null(json_object_get(names, offer->name));
}

static void check_layout(enum pool_layout layout)
{
    CLEANUP(strings_clear) strings models = models_names();

    VEC_FOREACH(model, &models)
        for (size_t p = 0; p < COUNT_OF(policies); p++)
            check_pool(*model, policies[p], layout);
    check_pool("h100-80gb:16", policies[1], layout);
    check_pool("rtx-pro-6000-blackwell:9,l4:3,a30:4", policies[0], layout);
    check_pool("h100-80gb:2", "cards: [{mig: {1g.10gb: 7}, mps: {replicas: 48}}]", layout);
    check_pool("h100-80gb:2", "cards: [{mig: {1g.10gb: 7}, mps: on}]", layout);
}

TEST(the_split_layout_is_within_the_limits_of_1_35)
{
    check_layout(POOL_SPLIT);
}

TEST(the_combined_layout_is_within_the_limits_of_1_34)
{
    check_layout(POOL_COMBINED);
}

TEST(without_counters_no_offer_is_left_out)
{
    check_layout(POOL_PLAIN);
}

TEST(a_card_is_listed_whole_first_and_with_what_no_size_selects_last)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", "", true);
    json_auto_t *objects = pool_resource_slices("node", &node.catalog, POOL_COMBINED);
    json_t *devices = json_at(json_array_get(objects, 0), "spec.devices");
    json_int_t last_mib = 0;

    assert_string_equal(json_string_at(json_array_get(devices, 0), "name"), "gpu-0");
    json_array_remove(devices, 0);
    JSON_FOREACH(device, devices) {
        json_int_t mib = json_integer_at(device, "attributes.fitsUpToMiB.int");

        assert_true(!mib || mib >= last_mib);
        last_mib = mib ? mib : INT32_MAX;
    }
    assert_int_equal(last_mib, INT32_MAX);
}

static void disturb(struct offering *node, uint64_t *seed)
{
    unsigned index = random_below(seed, node->cards.count);
    struct offers *offers = &node->cards.items[index];
    struct offer *offer = &offers->list.items[random_below(seed, offers->list.count)];

    switch (random_below(seed, 6)) {
    case 0:
        offer->held = !offer->held;
        break;
    case 1:
        offer->closed = offer->closed ? NULL : "drained";
        break;
    case 2:
        node->inventory.cards.items[index].index++;
        break;
    case 3:
        node->catalog.room = !node->catalog.room;
        break;
    case 4:
        node->catalog.cuda_version += 10;
        break;
    default:
        if (offer->profile) {
            const struct slice foreign = {.profile_id = offer->profile->id, .start = offer->start};

            offers_respect(offers, &node->inventory.cards.items[index], &foreign, 1);
        }
    }
}

TEST(the_fingerprint_changes_whenever_a_device_does)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb,l4", "", true);
    unsigned changes = 0;
    uint64_t seed = 1;

    for (int round = 0; round < 100; round++) {
        json_auto_t *before = pool_resource_slices("node", &node.catalog, POOL_COMBINED);
        json_auto_t *old = catalog_fingerprint(&node.catalog), *again = catalog_fingerprint(&node.catalog);

        disturb(&node, &seed);

        json_auto_t *after = pool_resource_slices("node", &node.catalog, POOL_COMBINED);
        json_auto_t *fresh = catalog_fingerprint(&node.catalog);

        assert_true(json_equal(old, again));
        assert_true(json_equal(before, after) || !json_equal(old, fresh));
        changes += !json_equal(before, after);
    }
    assert_in_range(changes, 30, 100);
}

TEST(exact_shares_change_only_their_card_s_resource_slice_and_not_its_structure)
{
    for (enum pool_layout layout = POOL_COMBINED; layout <= POOL_SPLIT; layout++) {
        CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb,l4,h100-80gb", "", true);
        json_auto_t *before = pool_resource_slices("node", &node.catalog, layout);

        fill_with_exact_shares(&node);

        json_auto_t *after = pool_resource_slices("node", &node.catalog, layout);
        json_t *old = json_array_get(before, 1), *fresh = json_array_get(after, 1);
        json_auto_t *old_structure = pool_structure(old), *structure = pool_structure(fresh);
        json_auto_t *alone =
            pool_card_resource_slice("node", &node.catalog, &node.catalog.listings.items[1], layout,
                                     json_string_at(old, "metadata.name"), json_array_size(before));

        assert_true(pool_has_exact_shares(fresh) && !pool_has_exact_shares(old));
        assert_true(json_equal(old_structure, structure));
        json_array_set(before, 1, alone);
        assert_true(json_equal(before, after));
    }
}

TEST(long_node_names_give_valid_names_that_differ)
{
    CLEANUP_FREE char *one = xasprintf("%0253d", 1), *other = xasprintf("%0253d", 2);
    json_auto_t *a = pool_probe(one, POOL_SPLIT), *b = pool_probe(other, POOL_SPLIT);

    assert_in_range(strlen(json_string_at(a, "metadata.name")), 1, 253);
    assert_string_not_equal(json_string_at(a, "metadata.name"), json_string_at(b, "metadata.name"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_split_layout_is_within_the_limits_of_1_35),
        cmocka_unit_test(the_combined_layout_is_within_the_limits_of_1_34),
        cmocka_unit_test(without_counters_no_offer_is_left_out),
        cmocka_unit_test(a_card_is_listed_whole_first_and_with_what_no_size_selects_last),
        cmocka_unit_test(the_fingerprint_changes_whenever_a_device_does),
        cmocka_unit_test(exact_shares_change_only_their_card_s_resource_slice_and_not_its_structure),
        cmocka_unit_test(long_node_names_give_valid_names_that_differ),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
