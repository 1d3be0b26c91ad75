#include "cli/migrate_input.h"
#include "cli/peer_options.h"
#include "cli/preview.h"
#include "cli/replay_input.h"
#include "cli/terminal.h"
#include "core/replay/migration_steps.h"
#include "view/migration_text.h"

#include <stdio.h>

#define MIGRATE_VERSION 1

static struct cluster_options cluster;
static struct peer_options peer_options;
static const char *policy, *output = "text";
static strings files;

static int read_objects(const strings *operands, json_t *objects, strings *warnings, struct error *err)
{
    VEC_FOREACH(operand, operands)
        strings_add(&files, "%s", *operand);
    if (files.count && (cluster.kubeconfig || cluster.context))
        return error_set(err, "give either files or a cluster, not both");
    return files.count ? migrate_read_files(&files, objects, err)
                       : migrate_read_cluster(&cluster, objects, warnings, err);
}

static json_t *tools_report(const struct gpu_tools *tools)
{
    json_t *list = json_array();

    for (enum gpu_tool tool = 0; tool < TOOL_COUNT; tool++)
        if (tools->evidence[tool])
            json_array_append_new(list, json_build("{s:s, s:s, s:o}", "name", tool_names[tool].id, "title",
                                                   tool_names[tool].title, "evidence",
                                                   json_from_text(tools->evidence[tool])));
    return list;
}

/* Nodes without a card are as good as none: the rest of the report needs no cards. */
static int read_nodes(json_t *objects, struct replay *replay, strings *warnings, struct error *err)
{
    json_auto_t *nodes = json_array();

    JSON_FOREACH(object, objects)
        if ((object_is(object, "Node") && json_at(object, "status.allocatable")) ||
            object_is(object, "ResourceSlice"))
            json_array_append(nodes, object);
    return replay_take_nodes(nodes, files.count ? "the input" : "the cluster", policy, replay, warnings, err);
}

static void add_replay(json_t *report, json_t *objects, const workloads *list, struct replay *replay)
{
    json_auto_t *pods = workloads_pods(objects, list, files.count);
    CLEANUP(strings_clear) strings repeated = {0};
    const char *obstacle = "no node has a card. Give the output of kubectl get nodes -o json as a file too";
    json_t *result = NULL;

    if (snapshot_card_count(&replay->snapshot)) {
        replay->any_uuid = true;
        replay_take_pods(pods, replay, &repeated);
        result = replay_report(replay, false);
        json_object_del(result, "pods");
        obstacle = json_integer_at(result, "planner.placed") + json_integer_at(result, "planner.unplaced")
                       ? NULL
                       : "no pod that runs or waits asks for a GPU in its limits or annotations";
    } else if (!files.count) {
        obstacle = "no node shows a card in its labels, its allocatable or gpucarve's ResourceSlices";
    }
    json_object_set(report, "replay", obstacle ? json_null() : result);
    json_object_set_new(report, "noReplay", json_string(obstacle));
    json_decref(result);
}

static void settle_volcano_factor(const struct gpu_tools *tools, struct peer_settings *settings,
                                  strings *warnings)
{
    if (!settings->volcano_memory_factor)
        settings->volcano_memory_factor = tools->volcano_memory_factor;
    if (!settings->volcano_memory_factor && tools->evidence[TOOL_VOLCANO])
        strings_add(warnings, "nothing shows Volcano's gpuMemoryFactor, so it is taken as 1; give "
                              "--volcano-memory-factor if it is not");
}

static int run(const strings *operands, struct error *err)
{
    CLEANUP(replay_clear) struct replay replay = {.mode = PLACEMENT_PACK};
    CLEANUP(strings_clear) strings warnings = {0};
    CLEANUP(policy_freep) struct policy *checked = NULL;
    json_auto_t *objects = json_array();

    if (peer_options_read(&peer_options, &replay.peers, err) < 0 ||
        preview_read_policy(&(struct preview_options){.policy = policy}, &checked, err) < 0 ||
        read_objects(operands, objects, &warnings, err) < 0)
        return -1;

    CLEANUP(workloads_clear) workloads list = workloads_find(objects);
    CLEANUP(gpu_tools_clear) struct gpu_tools tools = gpu_tools_find(objects, &list, &replay.peers);

    settle_volcano_factor(&tools, &replay.peers, &warnings);
    replay.peers.replaced_schedulers = tools.schedulers;
    if (read_nodes(objects, &replay, &warnings, err) < 0)
        return -1;

    const struct migration migration = {objects, &tools, &replay.peers, &replay.snapshot, policy};
    json_auto_t *report =
        json_build("{s:i, s:o, s:o, s:o, s:o, s:o, s:o}", "version", MIGRATE_VERSION, "tools",
                   tools_report(&tools), "workloads", workload_differences(&migration, &list), "quotas",
                   quota_differences(&migration), "values", migration_values(&migration), "steps",
                   migration_steps(&migration), "wayBack", migration_way_back(&migration));

    add_replay(report, objects, &list, &replay);
    replay_print_warnings(&warnings);
    if (streq(output, "json")) {
        print_json(report, false);
    } else {
        CLEANUP_FREE char *text = migration_text(report, terminal_inspect().width);

        fputs(text, stdout);
    }
    return 0;
}

const struct command migrate_command = {
    .name = "migrate",
    .summary = "Show what a move to gpucarve would change and how to make it, and change nothing",
    .operands = "[FILE...]",
    .examples = "  gpucarve migrate\n"
                "  gpucarve migrate nodes.json manifests/ --policy device-plugin.yaml\n"
                "  helm template my-chart | gpucarve migrate -f - -o json\n",
    .options =
        (const struct cli_option[]){
            {"filename", "FILE,...",
             "Files or folders of JSON or YAML, in place of the cluster; - is standard input", .list = &files,
             .letter = 'f'},
            {"policy", "FILE", "The policy that the nodes would have, such as the device plugin's file",
             .text = &policy},
            PEER_OPTIONS(peer_options),
            CLUSTER_OPTIONS(cluster),
            OUTPUT_OPTION(output),
            {0},
        },
    .run = run,
};
