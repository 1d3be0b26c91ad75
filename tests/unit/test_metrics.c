#include "base/prometheus.h"
#include "core/fit/free.h"
#include "core/ledger/node_pods.h"
#include "support/offering.h"
#include "support/test.h"

#define UID "5c3b0f2e-91aa-4c6d-8e10-0123456789ab"
#define UNDERSCORED "5c3b0f2e_91aa_4c6d_8e10_0123456789ab"
#define CONTAINER "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"

TEST(a_label_stays_one_value_whatever_its_bytes)
{
    CLEANUP_FREE char *labels =
        prometheus_labels("a=\"b\"", "c", "\"} 1\nx{y=\\", "d", "\xff%s", "e", NULL, NULL);

    assert_string_equal(labels, "a=\"b\",c=\"\\\"} 1\\nx{y=\\\\\",d=\"?%s\",e=\"\"");
}

TEST(a_process_is_traced_to_its_pod_under_each_layout_of_cgroups)
{
    static const char *const ours[] = {
        "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UNDERSCORED
        ".slice/crio-1.scope\n",
        "12:devices:/kubepods/besteffort/pod" UID "/2\n11:memory:/kubepods/besteffort/pod" UID "/2\n",
        "0::/../cri-containerd-" CONTAINER ".scope\n",
    };
    json_auto_t *pods =
        json_build("[{s:{s:s}},{s:{s:s},s:{s:[{s:s}]}}]", "metadata", "uid", "other", "metadata", "uid", UID,
                   "status", "containerStatuses", "containerID", "containerd://" CONTAINER);
    CLEANUP(node_pods_clear) node_pods list = node_pods_of(pods);

    for (size_t i = 0; i < COUNT_OF(ours); i++)
        assert_ptr_equal(node_pod_of_cgroups(&list, ours[i]), &list.items[1]);
    assert_null(node_pod_of_cgroups(&list, "0::/system.slice/nvidia-persistenced.service\n"));
}

TEST(seven_small_slices_strand_an_eighth_of_the_card)
{
    CLEANUP(offering_clear) struct offering node = offering_of("h100-80gb", "", true);
    uint64_t card_mib = node.inventory.cards.items->memory_mib, slice_mib = 0;
    CLEANUP(fit_card_clear) struct fit_card idle = fit_card_of(node.cards.items);
    struct fit_free empty = fit_free(&idle);

    assert_int_equal(empty.usable_mib, card_mib);
    assert_int_equal(empty.largest_usable_mib, card_mib);
    assert_int_equal(empty.granted_mib + fit_stranded_mib(&idle, card_mib), 0);

    for (int start = 0; start < 7; start++) {
        CLEANUP_FREE char *name = xasprintf("gpu-0-mig-1g10gb-19-%d", start);

        offering_find(&node, name)->held = true;
        slice_mib = offering_find(&node, name)->memory_mib;
    }

    CLEANUP(fit_card_clear) struct fit_card used = fit_card_of(node.cards.items);
    struct fit_free full = fit_free(&used);

    assert_int_equal(full.granted_mib, 7 * slice_mib);
    assert_int_equal(full.usable_mib + full.largest_usable_mib, 0);
    assert_int_equal(fit_stranded_mib(&used, card_mib), card_mib - 7 * slice_mib);
    assert_true(fit_stranded_mib(&used, card_mib) > card_mib / 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_stays_one_value_whatever_its_bytes),
        cmocka_unit_test(a_process_is_traced_to_its_pod_under_each_layout_of_cgroups),
        cmocka_unit_test(seven_small_slices_strand_an_eighth_of_the_card),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
