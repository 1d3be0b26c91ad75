#include "base/format.h"
#include "cli/cluster_client.h"
#include "cli/replay_input.h"
#include "cli/terminal.h"

#include <stdio.h>

#define REPLAY_VERSION 1
#define WARNINGS_SHOWN 10

static const char *nodes, *pods, *policy, *placement = "pack", *output = "text";
static bool planner_only;

static const struct {
    const char *key, *title;
} methods[REPLAY_METHOD_COUNT] = {
    [REPLAY_PLANNER] = {"planner", "gpucarve's planner"},
    [REPLAY_SCHEDULER] = {"stockScheduler", "The stock scheduler's spreading (model)"},
    [REPLAY_WHOLE_CARDS] = {"wholeCards", "Whole cards, spread likewise (model)"},
};

static void print_warnings(const strings *warnings)
{
    for (size_t i = 0; i < warnings->count && i < WARNINGS_SHOWN; i++) {
        CLEANUP_FREE char *line = one_line(warnings->items[i]), *clean = printable(line);

        fprintf(stderr, "warning: %s\n", clean);
    }
    if (warnings->count > WARNINGS_SHOWN)
        fprintf(stderr, "warning: and %zu more\n", warnings->count - WARNINGS_SHOWN);
}

static json_t *report_of(const struct replay *replay)
{
    json_t *report = json_build("{s:i,s:s,s:I,s:I}", "version", REPLAY_VERSION, "placement", placement,
                                "nodes", (json_int_t)json_object_size(replay->nodes), "cards",
                                (json_int_t)snapshot_card_count(&replay->snapshot));

    for (enum replay_method method = 0; method < (planner_only ? 1 : REPLAY_METHOD_COUNT); method++) {
        CLEANUP(replay_result_clear) struct replay_result result = replay_run(replay, method);

        json_object_set_new(report, methods[method].key,
                            json_build("{s:i,s:i,s:i,s:i}", "placed", result.placed, "unplaced",
                                       result.unplaced, "cards", result.cards, "nodes", result.nodes));
        if (method == REPLAY_PLANNER)
            json_object_set(report, "pods", result.pods);
    }
    return report;
}

static void print_table(const json_t *report)
{
    json_int_t gpu_pods =
        json_integer_at(report, "planner.placed") + json_integer_at(report, "planner.unplaced");
    json_int_t node_count = json_integer_at(report, "nodes"), card_count = json_integer_at(report, "cards");

    printf("%lld GPU pod%s, on %lld node%s with %lld card%s. Pods arrive in the file's order, and never "
           "leave.\n\n",
           gpu_pods, PLURAL(gpu_pods), node_count, PLURAL(node_count), card_count, PLURAL(card_count));
    printf("%-40s %8s %8s %8s %8s\n", "", "CARDS", "NODES", "PLACED", "WAITING");
    for (enum replay_method method = 0; method < REPLAY_METHOD_COUNT; method++) {
        const json_t *row = json_at(report, methods[method].key);

        if (row)
            printf("%-40s %8lld %8lld %8lld %8lld\n", methods[method].title, json_integer_at(row, "cards"),
                   json_integer_at(row, "nodes"), json_integer_at(row, "placed"),
                   json_integer_at(row, "unplaced"));
    }
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(replay_clear) struct replay replay = {.mode = placement_of_word(placement)};
    CLEANUP(strings_clear) strings warnings = {0};

    if (replay_read_nodes(nodes, policy, &replay, &warnings, err) < 0 ||
        replay_read_pods(pods, &replay, &warnings, err) < 0)
        return -1;
    print_warnings(&warnings);

    json_auto_t *report = report_of(&replay);

    if (streq(output, "json"))
        print_json(report, false);
    else
        print_table(report);
    return 0;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "Run the planner on a cluster's pods or on a trace, with no cluster",
    .examples = "  gpucarve replay --nodes nodes.json --pods pods.json\n"
                "  gpucarve replay --nodes nodes.csv --pods pods.csv --placement spread -o json\n",
    .options =
        (const struct cli_option[]){
            {"nodes", "FILE", "From kubectl get nodes,resourceslices -o json, or a CSV trace", .text = &nodes,
             .required = true},
            {"pods", "FILE", "From kubectl get pods -A -o json, or a CSV trace", .text = &pods,
             .required = true},
            {"placement", "pack|spread", "As the chart's value", .text = &placement,
             .choices = (const char *const[]){"pack", "spread", NULL}},
            {"policy", "FILE", "For the nodes that have no ResourceSlices in the file", .text = &policy},
            {"planner-only", NULL, "Leave out the two comparisons", .flag = &planner_only},
            OUTPUT_OPTION(output),
            {0},
        },
    .run = run,
};
