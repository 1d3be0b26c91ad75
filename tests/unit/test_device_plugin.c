#include "core/device_plugin/assignments.h"
#include "core/device_plugin/devices.h"
#include "core/ledger/grant.h"
#include "support/offering.h"
#include "support/test.h"

/* Two cards share a PCIe root, and four a NUMA node. */
static struct offering node_of(const char *gpus, const char *policy)
{
    struct offering offering = offering_of(gpus, policy, false);

    VEC_FOREACH(card, &offering.inventory.cards) {
        free(card->pcie_root);
        card->pcie_root = xasprintf("pci0000:%u", card->index / 2);
        card->numa_node = (int)card->index / 4;
    }
    return offering;
}

/* A digit for each position in the list. */
static strings ids_at(const kubelet_devices *list, const char *positions)
{
    strings ids = {0};

    for (; *positions; positions++)
        strings_add(&ids, "%s", list->items[*positions - '0'].id);
    return ids;
}

static void check_choice(const kubelet_devices *list, const char *available, const char *required,
                         const char *best)
{
    CLEANUP(strings_clear)
    strings free_ids = ids_at(list, available), needed = ids_at(list, required), chosen = {0};
    CLEANUP(text_clear) struct text positions = {0};

    kubelet_devices_prefer(list, &free_ids, &needed, strlen(best), &chosen);
    VEC_FOREACH(device, list)
        if (strings_contain(&chosen, device->id))
            text_add(&positions, "%td", device - list->items);
    assert_string_equal(positions.data, best);
}

TEST(cards_are_chosen_close_together_and_leave_the_others_so)
{
    CLEANUP(offering_clear) struct offering node = node_of("t4:8", "");
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&node.catalog);

    check_choice(&list, "0245", "", "45");
    check_choice(&list, "0134567", "", "4567");
    check_choice(&list, "046", "", "46");
    check_choice(&list, "0123457", "", "7");
    check_choice(&list, "0123457", "", "45");
    check_choice(&list, "01234567", "6", "67");
}

TEST(shares_come_from_one_card_and_that_is_the_emptiest)
{
    CLEANUP(offering_clear) struct offering node = node_of("t4:3", "cards: [{timeSlicing: {replicas: 3}}]");
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&node.catalog);

    assert_true(has_suffix(list.items[4].id, "::1"));
    check_choice(&list, "124678", "", "6");
    check_choice(&list, "0348", "", "34");
    check_choice(&list, "345678", "0", "0");
    check_choice(&list, "12345678", "1", "12");
}

TEST(any_choice_has_the_required_devices_and_as_many_as_were_asked_for)
{
    CLEANUP(offering_clear) struct offering node = node_of("t4:8", "cards: [{timeSlicing: {replicas: 3}}]");
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&node.catalog);
    uint64_t seed = 1;

    for (int round = 0; round < 500; round++) {
        CLEANUP(strings_clear) strings available = {0}, required = {0}, chosen = {0}, distinct = {0};

        VEC_FOREACH(device, &list) {
            unsigned luck = random_below(&seed, 16);

            if (luck < 8)
                strings_add_once(&available, device->id);
            if (luck == 0)
                strings_add_once(&required, device->id);
        }

        size_t count = required.count + random_below(&seed, (unsigned)(available.count - required.count) + 1);

        kubelet_devices_prefer(&list, &available, &required, count, &chosen);
        assert_int_equal(chosen.count, count);
        VEC_FOREACH(id, &chosen)
            assert_true(strings_contain(&available, *id) && strings_add_once(&distinct, *id));
        VEC_FOREACH(id, &required)
            assert_true(strings_contain(&chosen, *id));
    }
}

TEST(a_grant_is_named_by_its_devices_and_a_closed_one_serves_only_those_who_have_it)
{
    CLEANUP(offering_clear) struct offering node = node_of("t4:2", "");
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&node.catalog);
    CLEANUP(strings_clear) strings forth = ids_at(&list, "01"), back = ids_at(&list, "10");
    CLEANUP(grant_clear) struct grant first = {0}, again = {0};
    struct offer *offer = offering_find(&node, "gpu-1");
    ERROR(err);

    offer->held = true;
    assert_ok(plugin_grant(&node.catalog, &forth, false, &first, &err), &err);
    offer->closed = "drained";
    offer->unusable = true;
    assert_int_equal(plugin_grant(&node.catalog, &back, false, &again, &err), -1);
    assert_string_equal(err.message, "gpu-1 is closed: drained");
    assert_ok(plugin_grant(&node.catalog, &back, true, &again, &err), &err);
    assert_string_equal(first.uid, again.uid);

    strings_add(&back, "../other");
    assert_int_equal(plugin_grant(&node.catalog, &back, true, &again, &err), -1);
    assert_int_equal(err.code, REFUSAL_GONE);
}

static json_t *pods_of(const char *phase, const char *initialized)
{
    json_t *limits = json_build("{s:{s:s}}", "limits", RESOURCE_GPU, "1");

    return json_build("[{s:{s:s,s:s,s:s},s:{s:[{s:s,s:O}],s:[{s:s,s:o}]},s:{s:s,s:[{s:s,s:s}]}}]", "metadata",
                      "namespace", "ns", "name", "pod", "uid", "1", "spec", "initContainers", "name", "init",
                      "resources", limits, "containers", "name", "main", "resources", limits, "status",
                      "phase", phase, "conditions", "type", "Initialized", "status", initialized);
}

TEST(a_grant_that_the_kubelet_does_not_list_stays_while_a_container_may_have_it)
{
    static const struct {
        const char *phase, *initialized;
        const char *owner; /* the UID of the pod that is known to have it */
        bool main_listed, needed;
    } cases[] = {
        {"Pending", "False", NULL, true, true}, /* an init container runs */
        {"Pending", "True", NULL, true, true},  /* again, in a new sandbox */
        {"Running", "True", NULL, true, false}, /* it has ended */
        {"Running", "True", NULL, false, true}, /* the kubelet has just started */
        {"Running", "True", "1", false, true},  /* likewise */
        {"Pending", "False", "2", true, false}, /* another pod's init container is no reason */
        {"Succeeded", "True", "1", false, false}, {"Failed", "False", NULL, false, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *pods = pods_of(cases[i].phase, cases[i].initialized);
        CLEANUP(assignments_clear) assignments listed = {0};
        CLEANUP(grant_clear) struct grant grant = {0};

        if (cases[i].main_listed)
            assignments_add(&listed, "ns", "pod", "main", RESOURCE_GPU, "GPU-1");
        if (cases[i].owner)
            VEC_PUSH(&grant.pods, {.uid = xstrdup(cases[i].owner)});

        CLEANUP(strings_clear) strings unaccounted = resources_unaccounted(&listed, pods);

        assert_int_equal(grant_may_be_needed(&grant, RESOURCE_GPU, &unaccounted, pods), cases[i].needed);
    }
}

TEST(a_device_whose_id_changes_under_a_grant_is_not_free)
{
    CLEANUP(offering_clear) struct offering node = node_of("t4:2", "cards: [{timeSlicing: {replicas: 3}}]");
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&node.catalog);
    CLEANUP(strings_clear) strings ids = ids_at(&list, "10");
    CLEANUP(grant_clear) struct grant grant = {0};
    ERROR(err);

    assert_ok(plugin_grant(&node.catalog, &ids, false, &grant, &err), &err);
    VEC_FOREACH(device, &list)
        assert_false(grant_holds_unknown_to_kubelet(&grant, &list, device));

    replace_string(&node.inventory.cards.items[0].uuid, "GPU-fresh");

    CLEANUP(kubelet_devices_clear) kubelet_devices renamed = kubelet_devices_of(&node.catalog);

    VEC_FOREACH(device, &renamed)
        assert_int_equal(grant_holds_unknown_to_kubelet(&grant, &renamed, device),
                         device - renamed.items < 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cards_are_chosen_close_together_and_leave_the_others_so),
        cmocka_unit_test(shares_come_from_one_card_and_that_is_the_emptiest),
        cmocka_unit_test(any_choice_has_the_required_devices_and_as_many_as_were_asked_for),
        cmocka_unit_test(a_grant_is_named_by_its_devices_and_a_closed_one_serves_only_those_who_have_it),
        cmocka_unit_test(a_grant_that_the_kubelet_does_not_list_stays_while_a_container_may_have_it),
        cmocka_unit_test(a_device_whose_id_changes_under_a_grant_is_not_free),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
