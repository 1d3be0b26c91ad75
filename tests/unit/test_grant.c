#include "core/ledger/grant.h"
#include "support/offering.h"
#include "support/quoted.h"
#include "support/test.h"

#define GPU_CONFIG(sharing)                                                                                  \
    "{'opaque': {'driver': 'gpu.nvidia.com', 'parameters': {'apiVersion': 'resource.nvidia.com/v1beta1',"    \
    " 'kind': 'GpuConfig', 'sharing': " sharing "}}}"

/* `devices` are the offers that one request got. */
static int try_grant(const struct offering *node, const char *devices, const char *config, struct grant *out,
                     struct error *err)
{
    CLEANUP(strings_clear) strings names = strings_split(devices, " ");
    json_auto_t *claim = quoted("{'metadata': {'uid': 'u'},"
                                " 'status': {'allocation': {'devices': {'results': [], 'config': [%s]}}}}",
                                config);

    VEC_FOREACH(name, &names)
        json_array_append_new(
            json_at(claim, "status.allocation.devices.results"),
            quoted("{'request': 'gpu/x', 'driver': 'gpu.nvidia.com', 'pool': 'n', 'device': '%s'}", *name));
    return grant_of_claim(claim, "n", &node->catalog, out, err);
}

static struct grant granted(const struct offering *node, const char *devices, const char *config)
{
    struct grant grant = {0};
    ERROR(err);

    assert_ok(try_grant(node, devices, config, &grant, &err), &err);
    return grant;
}

static void check_refusal(const struct offering *node, const char *devices, const char *config,
                          enum refusal code, const char *part)
{
    struct grant grant = {0};
    ERROR(err);

    assert_int_equal(try_grant(node, devices, config, &grant, &err), -1);
    assert_contains(err.message, part);
    assert_int_equal(err.code, code);
}

TEST(what_overlaps_a_live_grant_is_busy)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb,l40s", "", true);

    offering_find(&node, "gpu-0-mig-3g40gb-9-4")->held = true;
    offering_find(&node, "gpu-1-mps-6of8-0")->held = true;
    check_refusal(&node, "gpu-0", "", REFUSAL_BUSY, "overlaps");
    check_refusal(&node, "gpu-0-mig-1g10gb-19-6", "", REFUSAL_BUSY, "overlaps");
    check_refusal(&node, "gpu-0-mig-4g40gb-5-0 gpu-0-mig-1g10gb-19-0", "", REFUSAL_BUSY, "overlaps");
    check_refusal(&node, "gpu-1-mps-3of8-0", "", REFUSAL_BUSY, "overlaps");

    CLEANUP(grant_clear) struct grant beside = granted(&node, "gpu-1-mps-2of8-0", "");

    assert_int_equal(beside.pieces.items->cap.memory_mib, (46068 - 609 - 256) / 4);
    assert_string_equal(beside.pieces.items->request, "gpu");
}

TEST(an_offer_that_is_not_made_is_gone)
{
    CLEANUP(offering_clear) struct offering node = offering_of("l4", "", true);

    check_refusal(&node, "gpu-7", "", REFUSAL_GONE, "no longer offers gpu-7");
}

TEST(pieces_that_must_be_on_different_cards_are_checked_again)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", "", true);

    check_refusal(&node, "gpu-0-mig-3g40gb-9-4 gpu-0-mig-4g40gb-5-0",
                  "{'opaque': {'driver': 'gpu.nvidia.com', 'parameters': {'apiVersion': 'gpucarve.io/v1',"
                  " 'kind': 'PieceConfig', 'differentCards': true}}}",
                  REFUSAL_GONE, "are on one card");
}

TEST(one_request_cannot_have_two_mps_daemons)
{
    CLEANUP(offering_clear) struct offering node = offering_of("l4:2", "", true);

    check_refusal(&node, "gpu-0-mps-1of8-0 gpu-1-mps-1of8-0", "", REFUSAL_INVALID, "can use only one");
}

TEST(the_monitor_and_the_management_device_need_admin_access)
{
    CLEANUP(offering_clear) struct offering node = offering_of("l4", "", true);

    check_refusal(&node, "monitor", "", REFUSAL_INVALID, "adminAccess");
    check_refusal(&node, "management", "", REFUSAL_INVALID, "adminAccess");
}

TEST(the_later_config_wins_and_a_device_s_own_limit_beats_the_default)
{
    CLEANUP(offering_clear) struct offering node = offering_of("l4", "", true);
    CLEANUP(grant_clear)
    struct grant grant = granted(&node, "gpu-0",
                                 GPU_CONFIG("{'strategy': 'TimeSlicing'}") "," GPU_CONFIG(
                                     "{'strategy': 'MPS', 'mpsConfig': {'defaultActiveThreadPercentage': 50,"
                                     " 'defaultPinnedDeviceMemoryLimit': '10Gi',"
                                     " 'defaultPerDevicePinnedMemoryLimit': {'0': '5G'}}}"));
    const struct piece *piece = grant.pieces.items;

    assert_int_equal(piece->sharing, SHARING_MPS);
    assert_int_equal(piece->cap.memory_mib, 4768);
    assert_int_equal(piece->daemon_cap.compute_percent, 50);
}

static unsigned compute_cap(const struct offering *node, const char *device, unsigned percent)
{
    CLEANUP_FREE char *config =
        xasprintf("{'opaque': {'driver': 'gpu.nvidia.com', 'parameters': {'apiVersion': 'gpucarve.io/v1',"
                  " 'kind': 'PieceConfig', 'computePercent': %u}}}",
                  percent);
    CLEANUP(grant_clear) struct grant grant = granted(node, device, config);

    return grant.pieces.items->cap.compute_percent;
}

TEST(a_claim_can_lower_the_compute_cap_of_its_share_but_not_raise_it)
{
    CLEANUP(offering_clear) struct offering node = offering_of("l4", "cards: [{mps: {replicas: 4}}]", true);

    assert_int_equal(compute_cap(&node, "gpu-0-mps-1of4-0", 10), 10);
    assert_int_equal(compute_cap(&node, "gpu-0-mps-1of4-0", 100), 25);
}

TEST(a_percent_of_the_card_is_scaled_to_the_slice_that_is_shared)
{
    CLEANUP(offering_clear)
    struct offering node = offering_of("h100-80gb", "cards: [{mig: {3g.40gb: 2}, mps: {replicas: 2}}]", true);

    /* The slice has 3/7 of the card's compute, so 20% of the card is 46.7% of the slice. */
    assert_int_equal(compute_cap(&node, "gpu-0-mig-3g40gb-9-4-mps-1of2-0", 20), 47);
    assert_int_equal(compute_cap(&node, "gpu-0-mig-3g40gb-9-4-mps-2of2-0", 90), 100);
}

TEST(a_wrong_config_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {GPU_CONFIG("{'strategy': 'Mps'}"), "\"Mps\" is neither"},
        {GPU_CONFIG("{'strategy': 'MPS', 'mpsconfig': {}}"), "mpsconfig"},
        {GPU_CONFIG("{'strategy': 'MPS', 'timeSlicingConfig': {}}"), "takes no timeSlicingConfig"},
        {GPU_CONFIG("{'strategy': 'MPS', 'mpsConfig': {'defaultActiveThreadPercentage': 101}}"), "0 to 100"},
        {GPU_CONFIG("{'strategy': 'MPS', 'mpsConfig': {'defaultPinnedDeviceMemoryLimit': 4096}}"), "bytes"},
        {GPU_CONFIG("{'strategy': 'TimeSlicing', 'timeSlicingConfig': {'interval': 'Tiny'}}"), "\"Tiny\""},
        {"{'opaque': {'driver': 'gpu.nvidia.com', 'parameters': {'kind': 'VfioDeviceConfig'}}}", "unknown"},
    };
    CLEANUP(offering_clear) struct offering node = offering_of("l4", "", true);

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_refusal(&node, "gpu-0", cases[i][0], REFUSAL_INVALID, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_overlaps_a_live_grant_is_busy),
        cmocka_unit_test(an_offer_that_is_not_made_is_gone),
        cmocka_unit_test(pieces_that_must_be_on_different_cards_are_checked_again),
        cmocka_unit_test(one_request_cannot_have_two_mps_daemons),
        cmocka_unit_test(the_monitor_and_the_management_device_need_admin_access),
        cmocka_unit_test(the_later_config_wins_and_a_device_s_own_limit_beats_the_default),
        cmocka_unit_test(a_claim_can_lower_the_compute_cap_of_its_share_but_not_raise_it),
        cmocka_unit_test(a_percent_of_the_card_is_scaled_to_the_slice_that_is_shared),
        cmocka_unit_test(a_wrong_config_is_refused_with_its_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
