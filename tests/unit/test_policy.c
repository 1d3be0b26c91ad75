/* What each format means for a plan. Messages and whole files are tested through `gpucarve plan`. */
#include "support/planning.h"
#include "support/test.h"

static void add_shares(struct text *text, const struct share_config *shares)
{
    if (shares->sharing != SHARING_NONE)
        text_add(text, "/%s", sharing_name(shares->sharing));
    if (shares->replicas)
        text_add(text, "*%u=%s%s", shares->replicas, strchr(shares->resource_name, '/') + 1,
                 shares->one_at_a_time ? "!" : "");
    VEC_FOREACH(mib, &shares->sizes_mib)
        text_add(text, ",%u", (unsigned)*mib);
    if (shares->interval)
        text_add(text, ",%s", interval_words[shares->interval]);
}

/* Such as "whole gpu/mps*4=gpu.shared | fixed gpu mig-3g.40gb". A "!" marks one share at a time. */
static void check_decisions(const struct decisions *decisions, const char *expected)
{
    static const char *const layouts[] = {"whole", "on-demand", "fixed", "kept"};
    CLEANUP(text_clear) struct text text = {0};

    VEC_FOREACH(config, &decisions->card_configs) {
        text_join(&text, " | ", "%s", config->excluded ? "excluded" : layouts[config->layout]);
        if (config->excluded)
            continue;
        text_add(&text, " %s", strchr(config->resource_name, '/') + 1);
        add_shares(&text, &config->shares);
        VEC_FOREACH(slice, &config->slices) {
            text_add(&text, " %s", strchr(slice->resource_name, '/') + 1);
            add_shares(&text, &slice->shares);
        }
        text_add(&text, "%s%s%s", config->shares_unless_sliced ? " +mps" : "",
                 config->allow_reset ? " +reset" : "", config->clear_slices ? " +clear" : "");
    }
    assert_string_equal(text.data, expected);
}

static void check_chosen(const struct inventory *inventory, const char *policy,
                         const struct mig_choice *choice, const char *expected)
{
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    ERROR(err);

    assert_ok(try_to_decide(policy, choice, inventory, &decisions, &err), &err);
    check_decisions(&decisions, expected);
}

static void check_on(const struct inventory *inventory, const char *policy, const char *expected)
{
    check_chosen(inventory, policy, NULL, expected);
}

static void check(const char *gpus, const char *policy, const char *expected)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of(gpus);

    check_on(&inventory, policy, expected);
}

/* Two H100s that others cut in two, and one that is whole. */
static struct inventory sliced_node(void)
{
    struct inventory inventory = inventory_of("h100-80gb:3");

    for (size_t i = 0; i < 2; i++) {
        add_slice(&inventory.cards.items[i], "3g.40gb", 4);
        add_slice(&inventory.cards.items[i], "3g.40gb", 0);
    }
    return inventory;
}

TEST(with_no_rule_a_card_is_cut_on_demand_if_it_can_be)
{
    static const char *const empty[] = {"", "{}", "version: gpucarve.io/v1", "cards:", "cards: [{}]"};

    for (size_t i = 0; i < COUNT_OF(empty); i++)
        check("h100-80gb,l4,dgx-display", empty[i], "on-demand gpu +mps | whole gpu +mps | excluded");
}

TEST(a_card_that_failed_is_excluded_whatever_the_policy)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb");
    CLEANUP(card_configs_clear) card_configs made = {0};
    ERROR(err);

    VEC_PUSH(&inventory.cards, {.index = 1, .failure = xstrdup("it is lost")});
    check_on(&inventory, "cards: [{match: {product: L4}}, {match: {uuid: GPU-1}}, {mig: {7g.80gb: 1}}]",
             "fixed gpu mig-7g.80gb +mps | excluded");
    check_on(&inventory, "resources: {gpus: [{pattern: '*', name: x}]}", "whole x | excluded");
    assert_ok(policy_apply(NULL, &inventory, &made, NULL, &err), &err);
    assert_true(made.items[1].excluded);
}

TEST(mig_and_sharing_combine_as_documented)
{
    static const struct {
        const char *rule, *config;
    } cases[] = {
        {"mps: off", "on-demand gpu"},
        {"mig: off", "whole gpu +mps"},
        {"mig: false, mps: false", "whole gpu"},
        {"mig: keep", "whole gpu +mps"},
        {"mps: on", "whole gpu/mps"},
        {"mps: {replicas: 4}", "whole gpu/mps*4=gpu.shared"},
        {"mps: {replicas: 4, failRequestsGreaterThanOne: true}", "whole gpu/mps*4=gpu.shared!"},
        {"mps: {sizes: [12Gi, 4G, 2048Mi]}", "whole gpu/mps,2048,3815,12288"},
        {"timeSlicing: {replicas: 1}", "on-demand gpu"},
        {"timeSlicing: {replicas: 3, interval: long}, mps: off", "whole gpu/time-slicing*3=gpu.shared,long"},
        {"mig: on-demand, mps: {sizes: 2Gi}", "on-demand gpu/mps,2048"},
        {"mig: {7g.80gb: 1}, mps: {replicas: 2}", "fixed gpu mig-7g.80gb/mps*2=mig-7g.80gb.shared"},
        {"mig: {1g.10gb+me: 1}, allowReset: true", "fixed gpu mig-1g.10gb.me +mps +reset"},
        {"resourceName: big, timeSlicing: {replicas: 2}", "whole big/time-slicing*2=big.shared"},
        {"exclude: true", "excluded"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *policy = xasprintf("cards: [{%s}]", cases[i].rule);

        check("h100-80gb", policy, cases[i].config);
    }
}

TEST(a_kept_layout_shares_the_slices_that_are_there)
{
    CLEANUP(inventory_clear) struct inventory inventory = sliced_node();

    inventory.cards.items[0].slices.items[0].instances.items[0].compute_slices = 1;
    check_on(&inventory, "cards: [{match: {index: 1}, mig: keep}, {mig: keep, mps: {replicas: 2}}]",
             "kept gpu mig-3g.40gb/mps*2=mig-3g.40gb.shared | kept gpu mig-3g.40gb mig-3g.40gb +mps | "
             "whole gpu/mps*2=gpu.shared");
}

TEST(the_first_rule_whose_every_part_matches_decides)
{
    check("t4:2,l4:2",
          "cards:\n"
          "- {match: {index: [0, 2], product: L4}, resourceName: a}\n"
          "- {match: {uuid: [gpu-00000000-0000-0000-0000-000000000001]}, resourceName: b}\n"
          "- {match: {product: [T4, A100]}, resourceName: c}\n",
          "whole c +mps | whole b +mps | whole a +mps | whole gpu +mps");
}

TEST(an_index_is_not_a_minor)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("t4:2");

    VEC_FOREACH(card, &inventory.cards)
        card->minor = card->number = 1 - card->index;
    check_on(&inventory, "cards: [{match: {index: [0]}, exclude: true}]", "excluded | whole gpu +mps");
    check_on(&inventory, "sharing: {mps: {resources: [{name: gpu, replicas: 2, devices: [0]}]}}",
             "whole gpu/mps*2=gpu! | whole gpu");
}

TEST(a_plugin_file_shares_only_what_it_names)
{
    check("h100-80gb", "version: v1", "whole gpu");
    check("t4,dgx-display,t4:2",
          "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, devices: 2}]}}",
          "whole gpu/time-slicing*2=gpu | excluded | whole gpu/time-slicing*2=gpu | whole gpu");
    check("t4:3",
          "sharing: {timeSlicing: {renameByDefault: true, resources: [{name: gpu, replicas: 1, id: 1},"
          " {name: gpu, replicas: 2, devices: 1, rename: half}, {name: nvidia.com/gpu, replicas: 3}]}}",
          "whole gpu/time-slicing*2=half | whole gpu | whole gpu/time-slicing*3=gpu.shared");
    check("t4:2",
          "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2}]},"
          " mps: {failRequestsGreaterThanOne: false, resources: [{name: gpu, replicas: 4, devices: [1]}]}}",
          "whole gpu/time-slicing*2=gpu | whole gpu/mps*4=gpu");
}

TEST(a_plugin_file_names_by_pattern_before_it_shares)
{
    check("t4,l4,l40s",
          "resources: {gpus: [{pattern: 'tesla*', name: no}, {pattern: L4, name: no}, {pattern: '*L4', name: "
          "l4},"
          " {pattern: '*I*A *', name: other}]}\n"
          "sharing: {timeSlicing: {renameByDefault: true, resources: [{name: l4, replicas: 2}]}}",
          "whole gpu | whole l4/time-slicing*2=l4.shared | whole other");
}

TEST(a_plugin_file_names_slices_by_its_strategy)
{
    CLEANUP(inventory_clear) struct inventory inventory = sliced_node();

    check_on(&inventory, "flags: {migStrategy: none}", "whole gpu | whole gpu | whole gpu");
    check_on(&inventory, "flags: {migStrategy: single}", "kept gpu gpu gpu | kept gpu gpu gpu | whole gpu");
    check_on(&inventory, "flags: {migStrategy: mixed}\nresources: {mig: [{pattern: '3g.*', name: half}]}",
             "kept gpu half half | kept gpu half half | whole gpu");
}

TEST(a_plugin_file_chooses_a_slice_by_any_of_its_names)
{
    static const char *const devices[] = {"[1:0]", "['1:0']", "'1:0'", "[MIG-1-4]",
                                          "[MIG-GPU-00000000-0000-0000-0000-000000000001/5/0]"};
    CLEANUP(inventory_clear) struct inventory inventory = sliced_node();

    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        CLEANUP_FREE char *policy =
            xasprintf("flags: {migStrategy: single}\n"
                      "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, devices: %s}]}}",
                      devices[i]);

        check_on(&inventory, policy, "kept gpu gpu gpu | kept gpu gpu gpu/time-slicing*2=gpu | whole gpu");
    }
}

TEST(in_a_mig_parted_file_the_last_entry_that_covers_a_card_decides)
{
    check("a30,h100-80gb:2,l4",
          "mig-configs:\n  c:\n"
          "  - {devices: all, mig-enabled: true, mig-devices: {}}\n"
          "  - {devices: all, device-filter: ['0x20B010DE', 0x233010de], mig-enabled: true, mig-devices: "
          "{7g.80gb: 1}}\n"
          "  - {devices: all, device-filter: '0x233010DE:0x123410DE', mig-enabled: false}\n"
          "  - {devices: [2], mig-enabled: false}\n",
          "fixed gpu +mps +reset | fixed gpu mig-7g.80gb +mps +reset | whole gpu +mps +reset +clear | whole "
          "gpu +mps");
}

TEST(a_chosen_config_overrides_only_the_layout_of_the_cards_that_it_covers)
{
    const char *file =
        "mig-configs: {all-balanced: [{devices: [0, 1], mig-enabled: true, mig-devices: {7g.80gb: 1}}]}";
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb:3");
    CLEANUP(mig_configs_freep) struct mig_configs *configs = NULL;
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    ERROR(err);

    assert_ok(mig_configs_parse("m.yaml", file, strlen(file), &configs, &err), &err);
    assert_ok(
        try_to_decide(
            "cards: [{match: {index: 0}, exclude: true}, {mig: off, mps: {replicas: 2}, allowReset: false}]",
            &(struct mig_choice){"all-balanced", configs}, &inventory, &decisions, &err),
        &err);
    check_decisions(&decisions,
                    "excluded | fixed gpu mig-7g.80gb/mps*2=mig-7g.80gb.shared | whole gpu/mps*2=gpu.shared");
    assert_memory_equal(decisions.by_mig_config.items, ((bool[]){false, true, false}), 3);
}

TEST(the_usual_configs_need_no_file)
{
    static const struct {
        const char *name, *card_configs;
    } cases[] = {
        {"all-disabled", "whole gpu +reset +clear | whole gpu +reset +clear | whole gpu"},
        {"all-enabled", "fixed gpu +reset | fixed gpu +reset | whole gpu"},
        {"all-3g.40gb", "fixed gpu gpu gpu +reset | whole gpu | whole gpu"},
        {"all-1g.6gb.me", "whole gpu | fixed gpu gpu +reset | whole gpu"},
        {"all-balanced", "fixed gpu gpu gpu gpu gpu +reset | fixed gpu gpu gpu gpu +reset | whole gpu"},
    };
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("h100-80gb,a30,l4");

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_chosen(&inventory, "flags: {migStrategy: single}", &(struct mig_choice){.name = cases[i].name},
                     cases[i].card_configs);
}

TEST(mps_takes_fewer_clients_before_volta)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of("t4");
    struct decisions decisions;
    ERROR(err);

    inventory.cards.items[0].compute_major = 6;
    assert_int_equal(try_to_decide("cards: [{mps: {replicas: 17}}]", NULL, &inventory, &decisions, &err), -1);
    assert_contains(err.message, "p.yaml:1: GPU 0 (Tesla T4) takes at most 16 MPS clients");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_rule_a_card_is_cut_on_demand_if_it_can_be),
        cmocka_unit_test(a_card_that_failed_is_excluded_whatever_the_policy),
        cmocka_unit_test(mig_and_sharing_combine_as_documented),
        cmocka_unit_test(a_kept_layout_shares_the_slices_that_are_there),
        cmocka_unit_test(the_first_rule_whose_every_part_matches_decides),
        cmocka_unit_test(an_index_is_not_a_minor),
        cmocka_unit_test(a_plugin_file_shares_only_what_it_names),
        cmocka_unit_test(a_plugin_file_names_by_pattern_before_it_shares),
        cmocka_unit_test(a_plugin_file_names_slices_by_its_strategy),
        cmocka_unit_test(a_plugin_file_chooses_a_slice_by_any_of_its_names),
        cmocka_unit_test(in_a_mig_parted_file_the_last_entry_that_covers_a_card_decides),
        cmocka_unit_test(a_chosen_config_overrides_only_the_layout_of_the_cards_that_it_covers),
        cmocka_unit_test(the_usual_configs_need_no_file),
        cmocka_unit_test(mps_takes_fewer_clients_before_volta),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
