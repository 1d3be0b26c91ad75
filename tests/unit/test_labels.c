#include "core/policy/labels.h"
#include "support/planning.h"
#include "support/test.h"

#include <regex.h>

static void check_valid(json_t *labels)
{
    const char *key;
    json_t *value;
    regex_t valid;

    assert_int_equal(
        regcomp(&valid, "^[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$", REG_EXTENDED | REG_NOSUB), 0);
    json_object_foreach(labels, key, value)
        if (!after_prefix(key, "nvidia.com/") || regexec(&valid, strchr(key, '/') + 1, 0, NULL, 0) ||
            (json_string_length(value) && regexec(&valid, json_string_value(value), 0, NULL, 0)))
            fail_msg("%s=%s is not a valid label", key, json_string_value(value));
    regfree(&valid);
}

static json_t *labels_of(const struct inventory *inventory, const char *policy)
{
    CLEANUP(decisions_clear) struct decisions decisions = decide(policy, inventory);

    for (size_t i = 0; i < inventory->cards.count; i++)
        card_config_adapt(&decisions.card_configs.items[i], &inventory->cards.items[i],
                          &(struct card_constraints){.overlap = true}, NULL);

    json_t *labels = labels_make(inventory, &decisions.card_configs, " Standard PC (Q35 + ICH9, 2009)");
    check_valid(labels);
    return labels;
}

/* `expected` holds "KEY=VALUE" for a label, and "KEY" for one that must be absent, without the domain. */
static void check_on(const struct inventory *inventory, const char *policy, const char *expected)
{
    json_auto_t *labels = labels_of(inventory, policy);
    CLEANUP(strings_clear) strings items = strings_split(expected, " ");

    VEC_FOREACH(item, &items) {
        const char *equals = strchrnul(*item, '=');
        CLEANUP_FREE char *key = xasprintf("nvidia.com/%.*s", (int)(equals - *item), *item);
        const char *value = json_string_value(json_object_get(labels, key));

        if (!streq(value, *equals ? equals + 1 : NULL))
            fail_msg("expected %s, and it is %s", *item, value ? value : "absent");
    }
}

static void check(const char *gpus, const char *policy, const char *expected)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of(gpus);

    check_on(&inventory, policy, expected);
}

TEST(a_plain_node_has_the_labels_of_feature_discovery)
{
    check("l40s:2", "",
          "gpu.product=NVIDIA-L40S gpu.count=2 gpu.memory=46068 gpu.replicas=1 gpu.sharing-strategy=none "
          "gpu.family=ada-lovelace gpu.compute.major=8 gpu.compute.minor=9 gpu.mode=compute gpu.clique "
          "gpu.machine=Standard-PC-Q35--ICH9-2009 mig.capable=false mig.strategy mps.capable=false "
          "vgpu.present=false "
          "cuda.driver-version.full=580.65.06 cuda.driver-version.revision=06 cuda.driver.rev=06 "
          "cuda.driver.major=580 cuda.runtime-version.full=13.0 cuda.runtime.minor=0");
}

TEST(a_display_card_and_an_excluded_card_are_not_counted)
{
    check("a100-80gb:3,dgx-display,a100-80gb", "cards: [{match: {index: 0}, exclude: true}]",
          "gpu.product=NVIDIA-A100-SXM4-80GB gpu.count=3 gpu.memory=81920 gpu.mode=compute "
          "display.product=NVIDIA-DGX-Display display.count=1 display.replicas gpu.dgx-display.count");
    check("t4", "cards: [{exclude: true}]", "gpu.count gpu.product mig.capable cuda.driver.major=580");
}

TEST(on_a_mixed_node_the_classic_labels_never_overstate)
{
    check("rtx-3090:2,rtx-2080:2", "",
          "gpu.product=NVIDIA-GeForce-RTX-2080 gpu.count=2 gpu.memory=8192 gpu.mode=graphics "
          "gpu.rtx-2080.memory=8192 "
          "gpu.rtx-3090.product=NVIDIA-GeForce-RTX-3090 gpu.rtx-3090.count=2 gpu.rtx-3090.memory=24576 "
          "gpu.rtx-3090.replicas=1");
    check("l4,titan-rtx:2", "",
          "gpu.memory=23034 gpu.count=1 gpu.compute.major=7 gpu.family=turing gpu.mode=unknown");
    check("l4,gb10", "", "gpu.memory gpu.gb10.memory gpu.l4.memory=23034");
    check("gb10", "cards: [{memory: 96Gi}]", "gpu.memory=98304");
}

TEST(a_name_from_the_policy_has_its_own_labels)
{
    check(
        "rtx-3090:2,rtx-2080:2", "cards: [{match: {product: RTX 2080}, resourceName: small}]",
        "small.product=NVIDIA-GeForce-RTX-2080 small.count=2 small.memory=8192 gpu.memory=24576 gpu.count=2");
    check("t4:2", "cards: [{resourceName: small}]", "small.count=2 gpu.count=2 gpu.product=Tesla-T4");
}

TEST(sharing_shows_in_replicas_and_in_the_product_unless_renamed)
{
    check("t4:2", "sharing: {mps: {resources: [{name: gpu, replicas: 4}]}}",
          "gpu.product=Tesla-T4-SHARED gpu.count=2 gpu.replicas=4 gpu.sharing-strategy=mps mps.capable=true");
    check("t4:4", "cards: [{match: {index: 0}, timeSlicing: {replicas: 10}}]",
          "gpu.product=Tesla-T4 gpu.count=4 gpu.replicas=1 gpu.sharing-strategy=none "
          "gpu.shared.count=1 gpu.shared.replicas=10 gpu.shared.sharing-strategy=time-slicing");
}

TEST(slices_are_described_under_their_resource_name)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb");

    check_on(&inventory, "", "mig.capable=true mig.strategy=mixed gpu.replicas=1 mig-3g.40gb.count");
    add_slice(inventory.cards.items, "3g.40gb", 0);
    add_slice(inventory.cards.items, "3g.40gb", 4);
    check_on(&inventory, "flags: {migStrategy: mixed}",
             "mig.strategy=mixed gpu.count=1 gpu.replicas=0 mig-3g.40gb.count=2 mig-3g.40gb.memory=40448 "
             "mig-3g.40gb.product=NVIDIA-H100-80GB-HBM3-MIG-3g.40gb mig-3g.40gb.multiprocessors=60 "
             "mig-3g.40gb.slices.gi=3 mig-3g.40gb.engines.jpeg=3 mig-3g.40gb.replicas=1");
    check_on(&inventory, "flags: {migStrategy: single}",
             "mig.strategy=single gpu.product=NVIDIA-H100-80GB-HBM3-MIG-3g.40gb gpu.count=2 gpu.memory=40448 "
             "gpu.slices.ci=3 gpu.family=hopper mig-3g.40gb.count");
}

TEST(long_and_odd_names_give_valid_labels)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("rtx-pro-6000-blackwell:2,t4");

    replace_string(&inventory.cards.items[0].product,
                   "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition");
    replace_string(&inventory.cards.items[1].product,
                   "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition 2");
    replace_string(&inventory.cards.items[2].product, "-(\xc3\xa9/\n)-");
    add_slice(inventory.cards.items, "1g.24gb+me.all", 0);
    check_on(
        &inventory,
        "flags: {migStrategy: mixed}\nsharing: {mps: {resources: [{name: mig-1g.24gb.me.all, replicas: 2}]}}",
        "mig-1g.24gb.me.all.product=NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-W-MIG-1g.24gb.me.all-SHARED "
        "gpu.unknown.count=1");

    json_auto_t *labels = labels_of(&inventory, "");
    unsigned models = 0;
    const char *key;
    json_t *value;
    json_object_foreach(labels, key, value)
        models += after_prefix(key, "nvidia.com/gpu.rtx-pro") && has_suffix(key, ".count");
    assert_int_equal(models, 2);
}

static void shuffle(struct inventory *inventory, uint64_t *seed)
{
    struct card *cards = inventory->cards.items;

    for (unsigned left = (unsigned)inventory->cards.count; left > 0; left--) {
        unsigned chosen = random_below(seed, left);
        struct card card = cards[chosen];

        cards[chosen] = cards[left - 1];
        cards[left - 1] = card;
        cards[left - 1].index = left - 1;
    }
}

TEST(labels_are_the_same_over_100_shuffles_of_the_cards)
{
    static const struct {
        const char *gpus, *policy;
    } nodes[] = {
        {"a100-80gb:3,dgx-display,a100-80gb", ""},
        {"rtx-2080:2,rtx-3090:2", ""},
        {"rtx-2080:2,rtx-3090:2", "cards: [{match: {product: '*3090*'}, resourceName: rtx-3090}]"},
        {"rtx-3090:2,titan-rtx,a30:2,gb10",
         "cards: [{match: {uuid: GPU-00000000-0000-0000-0000-000000000000}, mps: {replicas: 2}}]"},
        {"a100-40gb,a100-80gb,h100-80gb", "cards: [{mig: {1g.10gb: 2}, allowReset: true}]"},
    };
    uint64_t seed = 1;

    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        CLEANUP(inventory_clear) struct inventory inventory = inventory_of(nodes[i].gpus);
        json_auto_t *first = labels_of(&inventory, nodes[i].policy);

        for (int round = 0; round < 100; round++) {
            shuffle(&inventory, &seed);

            json_auto_t *labels = labels_of(&inventory, nodes[i].policy);
            assert_true(json_equal(labels, first));
        }
    }
}

static void check_patch(const char *labels, const char *written, const char *wanted, const char *expected)
{
    json_auto_t *node = json_build("{s:{s:o, s:{s:s*}}}", "metadata", "labels", json_loads(labels, 0, NULL),
                                   "annotations", LABELS_ANNOTATION, written);
    json_auto_t *wanted_json = json_loads(wanted, 0, NULL);
    json_auto_t *patch = labels_patch(node, wanted_json);
    CLEANUP_FREE char *printed = patch ? json_print(json_at(patch, "metadata")) : xstrdup("nothing");

    assert_string_equal(printed, expected);
}

TEST(a_patch_changes_only_our_labels_and_only_when_they_differ)
{
    const char *present =
        "{\"nvidia.com/a\": \"1\", \"nvidia.com/b\": \"1\", \"nvidia.com/theirs\": \"1\", \"zone\": \"1\"}";

    check_patch(present, "nvidia.com/a,nvidia.com/b", "{\"nvidia.com/b\": \"1\", \"nvidia.com/a\": \"1\"}",
                "nothing");
    check_patch(present, NULL, "{}", "nothing");
    check_patch(present, NULL, "{\"nvidia.com/a\": \"1\"}",
                "{\"annotations\":{\"gpucarve.io/labels\":\"nvidia.com/a\"},\"labels\":{}}");
    check_patch(present, "nvidia.com/a,nvidia.com/b", "{\"nvidia.com/b\": \"2\"}",
                "{\"annotations\":{\"gpucarve.io/labels\":\"nvidia.com/b\"},\"labels\":{\"nvidia.com/"
                "a\":null,\"nvidia.com/b\":\"2\"}}");
    check_patch(present, "nvidia.com/a,zone", "{}",
                "{\"annotations\":{\"gpucarve.io/labels\":null},\"labels\":{\"nvidia.com/a\":null}}");
}

TEST(an_uninstall_puts_back_only_the_labels_that_were_there_before)
{
    json_auto_t *node =
        json_build("{s:{s:{s:s,s:s},s:{s:s}}}", "metadata", "labels", "nvidia.com/ours", "1",
                   "nvidia.com/theirs", "old", "annotations", LABELS_ANNOTATION, "nvidia.com/ours");
    json_auto_t *wanted = json_build("{s:s,s:s}", "nvidia.com/ours", "2", "nvidia.com/theirs", "new");
    CLEANUP_FREE char *originals = labels_originals(node, wanted);

    assert_string_equal(originals, "{\"nvidia.com/theirs\":\"old\"}");
    json_object_set_new(json_at(node, "metadata"), "annotations",
                        json_build("{s:s,s:s}", LABELS_ANNOTATION, "nvidia.com/ours,nvidia.com/theirs,zone",
                                   ORIGINAL_LABELS_ANNOTATION, originals));
    assert_null(labels_originals(node, wanted));

    json_auto_t *restored = labels_restore(node);
    json_auto_t *expected =
        json_build("{s:n,s:n,s:s}", MIG_STATE_LABEL, "nvidia.com/ours", "nvidia.com/theirs", "old");

    assert_true(json_equal(restored, expected));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_node_has_the_labels_of_feature_discovery),
        cmocka_unit_test(a_display_card_and_an_excluded_card_are_not_counted),
        cmocka_unit_test(on_a_mixed_node_the_classic_labels_never_overstate),
        cmocka_unit_test(a_name_from_the_policy_has_its_own_labels),
        cmocka_unit_test(sharing_shows_in_replicas_and_in_the_product_unless_renamed),
        cmocka_unit_test(slices_are_described_under_their_resource_name),
        cmocka_unit_test(long_and_odd_names_give_valid_labels),
        cmocka_unit_test(labels_are_the_same_over_100_shuffles_of_the_cards),
        cmocka_unit_test(a_patch_changes_only_our_labels_and_only_when_they_differ),
        cmocka_unit_test(an_uninstall_puts_back_only_the_labels_that_were_there_before),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
