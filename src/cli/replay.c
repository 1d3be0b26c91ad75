#include "cli/cluster_client.h"
#include "cli/peer_options.h"
#include "cli/replay_input.h"
#include "cli/terminal.h"
#include "view/replay_text.h"

#include <stdio.h>

static const char *nodes, *pods, *policy, *placement = "pack", *output = "text";
static struct peer_options peer_options;
static bool planner_only;

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(replay_clear) struct replay replay = {.mode = placement_of_word(placement)};
    CLEANUP(strings_clear) strings warnings = {0};

    if (peer_options_read(&peer_options, &replay.peers, err) < 0 ||
        replay_read_nodes(nodes, policy, &replay, &warnings, err) < 0 ||
        replay_read_pods(pods, &replay, &warnings, err) < 0)
        return -1;
    replay_print_warnings(&warnings);

    json_auto_t *report = replay_report(&replay, planner_only);
    CLEANUP_FREE char *table = replay_table(report, "");

    if (streq(output, "json"))
        print_json(report, false);
    else
        fputs(table, stdout);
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
            PEER_OPTIONS(peer_options),
            OUTPUT_OPTION(output),
            {0},
        },
    .run = run,
};
