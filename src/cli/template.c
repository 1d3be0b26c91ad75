#include "core/dra/node_template.h"

#include "cli/command.h"
#include "cli/preview.h"

#include <stdio.h>

#define FIRST_MINOR_WITH_SPLIT_COUNTERS 35
#define AWS_TAGS_MAX 50

static struct preview_options options;
static const char *form, *name = "gpu", *kubernetes = "1.34", *api = "dra", *mig = "off";
static strings instance_types;
static bool no_counters;

static int make_resource_slices(struct preview *preview, json_t **out, struct error *err)
{
    const char *digits = after_prefix(kubernetes, "1.");
    uint64_t minor;

    if (options.device_plugin)
        return error_set(err, "a node with --api device-plugin has no ResourceSlices");
    if (!digits || !parse_unsigned(digits, 999, &minor) || minor < 34)
        return error_set(err, "--kubernetes cannot be \"%s\"; write 1.34 or a later release", kubernetes);
    preview_furnish(preview);

    struct catalog catalog = preview_catalog(preview);
    enum pool_layout layout = minor < FIRST_MINOR_WITH_SPLIT_COUNTERS ? POOL_COMBINED : POOL_SPLIT;

    catalog.room = true;
    *out = template_resource_slices(name, &catalog, no_counters ? POOL_PLAIN : layout);
    VEC_FREE(&catalog.listings);
    return 0;
}

static json_t *make_summary(const struct preview *preview)
{
    json_auto_t *resources = json_object(), *labels = preview_labels(preview);

    VEC_FOREACH(card, &preview->cards)
        preview_count(card, resources);
    if (streq(form, "karpenter"))
        return template_node_overlay(name, &instance_types, resources);

    json_t *tags = template_autoscaler_tags(resources, labels);

    if (json_object_size(tags) > AWS_TAGS_MAX)
        fprintf(stderr,
                "warning: these are %zu tags, and AWS allows %d; drop labels that no pod selects on\n",
                json_object_size(tags), AWS_TAGS_MAX);
    return tags;
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(preview_clear) struct preview preview = {0};
    json_auto_t *json = NULL;

    if (!options.gpus == !options.plan_file)
        return error_set(err, "give either --gpus, as in --gpus h100-80gb:8, or --plan");
    if (!is_object_name(name))
        return error_set(err, "--name cannot be \"%s\"; write lower-case letters, digits, \"-\" and \".\"",
                         name);
    options.device_plugin = streq(api, "device-plugin");
    options.no_overlap = no_counters;
    options.mig_on = streq(mig, "on");
    if (preview_make(&options, &preview, err) < 0)
        return -1;
    VEC_FOREACH(warning, &preview.decisions.warnings)
        fprintf(stderr, "warning: %s\n", *warning);

    if (!streq(form, "resourceslices"))
        json = make_summary(&preview);
    else if (make_resource_slices(&preview, &json, err) < 0)
        return -1;
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_SORT_KEYS);
    putchar('\n');
    return 0;
}

const struct command template_command = {
    .name = "template",
    .summary = "Print what a new node will advertise, for an autoscaler",
    .examples = "  gpucarve template --gpus h100-80gb:8 --policy policy.yaml --for resourceslices\n"
                "  gpucarve template --gpus h100-80gb:8 --for karpenter --instance-type p5.48xlarge\n"
                "  gpucarve template --plan live-node.json --for cluster-autoscaler\n",
    .options =
        (const struct cli_option[]){
            {"for", "FORM", "resourceslices, karpenter or cluster-autoscaler", .text = &form,
             .required = true,
             .choices = (const char *const[]){"resourceslices", "karpenter", "cluster-autoscaler", NULL}},
            {"gpus", "MODEL:N,...", "The node's cards", .text = &options.gpus},
            {"plan", "FILE", "In place of --gpus: gpucarve plan -o json of a live node",
             .text = &options.plan_file},
            {"policy", "FILE", "gpucarve's, the device plugin's or mig-parted's", .text = &options.policy},
            {"key", "KEY", "The file to read, if the policy is a ConfigMap of several",
             .text = &options.policy_key},
            {"mig-config", "NAME", "As the node label nvidia.com/mig.config", .text = &options.mig_config},
            {"mig-file", "FILE", "The file of mig-parted that holds that config", .text = &options.mig_file},
            {"mig", "on|off", "on, if the cards boot in MIG mode", .text = &mig,
             .choices = (const char *const[]){"on", "off", NULL}},
            {"driver-version", "VERSION", "Of the node's driver", .text = &options.driver_version},
            {"cuda-version", "VERSION", "Of CUDA, as nvidia-smi shows it", .text = &options.cuda_version},
            {"name", "NAME", "Of the node, or of the NodeOverlay and its NodePool", .text = &name},
            {"instance-type", "TYPE,...", "What the NodeOverlay applies to, in place of a NodePool",
             .list = &instance_types},
            {"kubernetes", "1.N", "The cluster's release", .text = &kubernetes},
            {"no-counters", NULL, "The cluster has DRAPartitionableDevices off", .flag = &no_counters},
            {"api", "API", "dra or device-plugin", .text = &api,
             .choices = (const char *const[]){"dra", "device-plugin", NULL}},
            {0},
        },
    .run = run,
};
