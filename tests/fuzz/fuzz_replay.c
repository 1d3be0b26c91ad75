/* A trace of pods in CSV, as `gpucarve replay` reads it, and the planner's choices for them. */
#include "base/csv_table.h"
#include "core/card/models.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/resource_slices.h"
#include "core/planner/objects.h"
#include "core/replay/replay.h"
#include "core/replay/trace.h"
#include "support/fuzz.h"
#include "support/offering.h"

static struct replay *one_node(void)
{
    static struct replay replay = {.mode = PLACEMENT_PACK};
    CLEANUP(offering_clear) struct offering offering = {0};
    ERROR(err);

    if (replay.nodes)
        return &replay;
    REQUIRE(models_inventory("l4:2,h100-80gb:2", &offering.inventory, &err) == 0);
    REQUIRE(policy_decide(NULL, &(struct mig_choice){0}, &offering.inventory, &offering.decisions, &err) ==
            0);
    offering_complete(&offering, true);

    json_auto_t *published = pool_resource_slices("node", &offering.catalog, POOL_SPLIT);
    json_auto_t *node = json_build("{s:{s:s},s:{s:{s:s,s:s,s:s}}}", "metadata", "name", "node", "status",
                                   "allocatable", "cpu", "64", "memory", "512Gi", "pods", "110");
    json_t *trimmed = json_array();

    JSON_FOREACH(resource_slice, published)
        json_array_append_new(trimmed, trim_resource_slice(resource_slice));
    replay.snapshot = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});
    replay.nodes = json_build("{s:o}", "node", planner_trim_node(node));
    return &replay;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP_FREE char *text = input_text(data, size);
    json_auto_t *rows = NULL, *pods = json_array();
    struct replay *replay = one_node();
    ERROR(err);

    if (csv_table_parse(text, strlen(text), &rows, &err) < 0)
        return 0;
    JSON_FOREACH(row, rows) {
        json_auto_t *pod = NULL;
        json_t *admitted;
        ERROR(refusal);

        if (trace_pod(row, "pack", &pod, &refusal) < 0)
            continue;
        replay_admit(pod, &admitted, &refusal);
        json_array_append_new(pods, admitted);
    }
    replay->pods = pods;
    for (enum replay_method method = 0; method < REPLAY_METHOD_COUNT; method++) {
        CLEANUP(replay_result_clear) struct replay_result result = replay_run(replay, method);

        REQUIRE(json_array_size(result.pods) == json_array_size(pods) && result.cards <= 4);
    }
    return 0;
}
