#include "support/quoted.h"
#include "support/scratch.h"

#include "base/file.h"
#include "core/ledger/idle_clock.h"
#include "core/ledger/watched_pod.h"
#include "gpu/cgroup.h"

#define MINUTE ((int64_t)60000)
#define HOUR (60 * MINUTE)

/* A process on a whole card. `owner` is "own", "neighbour", "nobody" or "hidden". */
struct example_process {
    const char *owner;
    int used_mib, percent;
};

static struct device_usage usage_among(bool mps, int percent, const struct example_process *processes)
{
    CLEANUP(traced_reading_clear)
    struct traced_reading reading = {.utilization = {.percent = percent, .tells_processes = true}};

    for (const struct example_process *process = processes; process->owner; process++) {
        bool hidden = streq(process->owner, "hidden"), in_pod = !hidden && !streq(process->owner, "nobody");

        VEC_PUSH(&reading.processes,
                 {{.slice_id = -1, .used_mib = process->used_mib, .percent = process->percent},
                  in_pod ? xstrdup(process->owner) : NULL,
                  hidden});
    }
    return device_usage_of("own", &(struct pod_device){.mps = mps}, &(struct card){0}, &reading);
}

#define USAGE(mps, percent, ...)                                                                             \
    usage_among((mps), (percent), (const struct example_process[]){__VA_ARGS__, {0}})

TEST(only_memory_that_is_traced_to_a_pod_counts_against_it)
{
    struct device_usage usage =
        USAGE(true, 0, {"own", 100, 0}, {"own", 200, 0}, {"own", UTILIZATION_UNKNOWN, 0},
              {"neighbour", 9000, 0}, {"nobody", 9000, 0}, {"hidden", 9000, 0});

    assert_int_equal(usage.used_mib, 300);
    assert_int_equal(usage.processes, 3);
}

TEST(a_pod_is_idle_only_if_the_work_on_its_device_cannot_be_its_own)
{
    assert_int_equal(USAGE(true, 0, {"own", 1, 0}, {"neighbour", 1, 0}).activity, ACTIVITY_IDLE);
    assert_int_equal(USAGE(false, 50, {"own", 1, 0}, {"neighbour", 1, 50}).activity, ACTIVITY_IDLE);
    assert_int_equal(USAGE(true, 50, {"neighbour", 1, 0}, {"nobody", 1, 50}).activity, ACTIVITY_IDLE);

    assert_int_equal(USAGE(false, 50, {"own", 1, 1}, {"neighbour", 1, 49}).activity, ACTIVITY_WORKING);
    assert_int_equal(USAGE(false, 50, {"hidden", 0, 50}).activity, ACTIVITY_WORKING);
    assert_int_equal(USAGE(true, 50, {"own", 1, 0}, {"nobody", 1, 50}).activity, ACTIVITY_WORKING);

    assert_int_equal(USAGE(false, UTILIZATION_UNKNOWN, {"nobody", 1, 0}).activity, ACTIVITY_UNKNOWN);
    assert_int_equal(USAGE(true, 50, {"own", 1, 0}, {"neighbour", 1, 50}).activity, ACTIVITY_UNKNOWN);
    assert_int_equal(USAGE(false, 50, {"own", 1, 0}, {"neighbour", 1, 0}).activity, ACTIVITY_UNKNOWN);
    assert_int_equal(USAGE(false, 50, {"neighbour", 1, 40}, {"hidden", 0, 10}).activity, ACTIVITY_UNKNOWN);
    assert_int_equal(device_usage_of("own", &(struct pod_device){0}, &(struct card){0}, NULL).activity,
                     ACTIVITY_UNKNOWN);
}

static uint64_t size_of(const char *offer, const char *group, uint64_t member_mib)
{
    json_auto_t *json = quoted("{'group': %s, 'pods': [{'uid': 'u'}]}", group);
    CLEANUP(grant_clear) struct grant grant = {0};
    char uid[] = "u";

    fields_from_json(grant_fields, json, &grant);
    VEC_PUSH(
        &grant.pieces,
        {.offer = xstrdup(offer), .card = xstrdup("GPU-1"), .sharing = SHARING_MPS, .cap.memory_mib = 8000});

    pod_devices devices =
        pod_devices_of(&(struct node_pod){.uid = uid}, member_mib, (struct grant *[]){&grant}, 1);
    uint64_t mib = devices.count == 1 ? devices.items[0].size_mib : UINT64_MAX;

    VEC_FREE(&devices);
    return mib;
}

TEST(shares_and_groups_have_a_size_and_a_claims_own_mps_has_none)
{
    assert_int_equal(size_of("gpu-0-mps-1of8-0", "null", 100), 8000);
    assert_int_equal(size_of("gpu-0", "'team'", 0), 8000);
    assert_int_equal(size_of("gpu-0", "'team'", 100), 100);
    assert_int_equal(size_of("gpu-0", "'team'", 9000), 8000);
    assert_int_equal(size_of("gpu-0", "null", 0), 0);
}

TEST(a_cgroup_named_after_a_neighbour_does_not_make_a_process_the_neighbours)
{
    json_auto_t *json = quoted("[{'metadata': {'uid': 'a-1'}}, {'metadata': {'uid': 'b-2'}}]");
    CLEANUP(node_pods_clear) node_pods pods = node_pods_of(json);

    assert_ptr_equal(node_pod_of_cgroups(&pods, "0::/kubepods/podb-2/c/poda-1\n"), &pods.items[1]);
}

TEST(the_shorter_valid_time_wins)
{
    assert_int_equal(idle_time_of("2h", "30m").ms, 30 * MINUTE);
    assert_true(idle_time_of("2h", "30m").of_namespace);
    assert_int_equal(idle_time_of("1h", "1d").ms, HOUR);
    assert_int_equal(idle_time_of("never", "1h").ms, HOUR);
    assert_string_equal(idle_time_of("never", "1h").invalid, "never");
    assert_int_equal(idle_time_of(NULL, "0s").ms, 0);
    assert_int_equal(idle_time_of(NULL, NULL).ms, 0);
}

static const struct device_usage idle = {.activity = ACTIVITY_IDLE};

TEST(eviction_comes_a_full_notice_after_a_stored_warning)
{
    struct idle_clock clock = {0};

    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, HOUR), IDLE_WAIT);
    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, 165 * MINUTE - 1), IDLE_WAIT);
    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, 165 * MINUTE), IDLE_WARN);
    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, 9 * HOUR), IDLE_WARN);
    clock.warned_at = 9 * HOUR;
    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, 9 * HOUR + 15 * MINUTE - 1), IDLE_WAIT);
    assert_int_equal(idle_clock_advance(&clock, &idle, 2 * HOUR, 9 * HOUR + 15 * MINUTE), IDLE_EVICT);
    assert_int_equal(idle_clock_advance(&clock, &idle, 24 * HOUR, 10 * HOUR), IDLE_CALL_OFF);
}

TEST(work_or_doubt_or_a_change_of_memory_starts_the_time_again)
{
    static const struct device_usage breaks[] = {
        {.activity = ACTIVITY_WORKING}, {.activity = ACTIVITY_UNKNOWN}, {.used_mib = 1}, {.processes = 1}};

    for (size_t i = 0; i < COUNT_OF(breaks); i++) {
        struct idle_clock clock = {.idle_since = 1, .warned_at = HOUR};

        assert_int_equal(idle_clock_advance(&clock, &breaks[i], HOUR, 2 * HOUR), IDLE_CALL_OFF);
        assert_int_equal(idle_clock_advance(&clock, &idle, HOUR, 2 * HOUR + 1), IDLE_WAIT);
        assert_int_equal(idle_clock_advance(&clock, &idle, HOUR, 2 * HOUR + 44 * MINUTE), IDLE_WAIT);
    }
}

TEST(only_a_cgroup_of_version_2_below_the_root_is_a_containers)
{
    CLEANUP_FREE char *found = cgroup_in_text("4:memory:/a\n0::/kubepods/b\n");

    assert_string_equal(found, "/kubepods/b");
    assert_null(cgroup_in_text("4:memory:/a\n"));
    assert_null(cgroup_in_text("0::/\n"));
    assert_null(cgroup_in_text("0::/../b\n"));
}

TEST(dmem_is_enabled_in_every_ancestor_if_it_counts_the_cards)
{
    static const char *const files[] = {"m/cgroup.subtree_control", "m/a/cgroup.subtree_control",
                                        "m/a/b/cgroup.subtree_control"};
    ERROR(err);

    for (size_t i = 0; i < COUNT_OF(files); i++)
        write_file(files[i], "none");
    assert_int_equal(cgroup_enable_dmem("m", "/a/b", &err), 0);
    write_file("m/dmem.capacity", "drm/0000:03:00.0/vram0 8514437120\n");
    assert_int_equal(cgroup_enable_dmem("m", "/a/b", &err), 0);
    write_file("m/dmem.capacity", "nvidia/00000000:1a:00.0/vidmem 8514437120\n");
    assert_int_equal(cgroup_enable_dmem("m", "/a/b", &err), 1);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CLEANUP_FREE char *line = file_first_line(files[i]);

        assert_string_equal(line, i < 2 ? "+dmem" : "none");
    }
    assert_int_equal(cgroup_enable_dmem("m", "/c/d", &err), -1);
    assert_contains(err.message, "m/c/cgroup.subtree_control");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_memory_that_is_traced_to_a_pod_counts_against_it),
        cmocka_unit_test(a_pod_is_idle_only_if_the_work_on_its_device_cannot_be_its_own),
        cmocka_unit_test(shares_and_groups_have_a_size_and_a_claims_own_mps_has_none),
        cmocka_unit_test(a_cgroup_named_after_a_neighbour_does_not_make_a_process_the_neighbours),
        cmocka_unit_test(the_shorter_valid_time_wins),
        cmocka_unit_test(eviction_comes_a_full_notice_after_a_stored_warning),
        cmocka_unit_test(work_or_doubt_or_a_change_of_memory_starts_the_time_again),
        cmocka_unit_test(only_a_cgroup_of_version_2_below_the_root_is_a_containers),
        scratch_test(dmem_is_enabled_in_every_ancestor_if_it_counts_the_cards),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
