#include "core/replay/migration_steps.h"

#define LABEL "gpucarve"
#define DRAIN "kubectl drain NODE --ignore-daemonsets"
#define UNCORDON "kubectl uncordon NODE"
#define RESTART "kubectl rollout restart deployments,statefulsets -n NAMESPACE"
#define OPERANDS_LABEL "nvidia.com/gpu.deploy."
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

/* How each tool is taken off one node, and put back. */
static const struct {
    const char *text, *off, *on;
} switches[TOOL_COUNT] = {
    [TOOL_HAMI] = {"Take HAMi's device plugin off that node. By default it selects the label gpu=on",
                   "kubectl label node NODE gpu-", "kubectl label node NODE gpu=on"},
    [TOOL_VOLCANO] = {"Keep Volcano's vGPU device plugin off that node, by a node affinity in its DaemonSet",
                      NULL, NULL},
    [TOOL_NOS] = {"Take nos off that node", "kubectl label node NODE nos.nebuly.com/gpu-partitioning-",
                  "kubectl label node NODE nos.nebuly.com/gpu-partitioning=KIND"},
    [TOOL_GPU_OPERATOR] =
        {"Take the GPU Operator's device plugin, feature discovery and MIG manager off that node",
         "kubectl label node NODE --overwrite " OPERANDS_LABEL "device-plugin=false " OPERANDS_LABEL
         "gpu-feature-discovery=false " OPERANDS_LABEL "mig-manager=false",
         "kubectl label node NODE --overwrite " OPERANDS_LABEL "device-plugin=true " OPERANDS_LABEL
         "gpu-feature-discovery=true " OPERANDS_LABEL "mig-manager=true"},
    [TOOL_DEVICE_PLUGIN] =
        {"Keep NVIDIA's device plugin and GPU Feature Discovery off that node, by a node affinity in "
         "their DaemonSets",
         NULL, NULL},
};

static bool has_switch(const struct gpu_tools *tools, enum gpu_tool tool)
{
    return tools->evidence[tool] && switches[tool].text &&
           (tool != TOOL_DEVICE_PLUGIN || !tools->evidence[TOOL_GPU_OPERATOR]);
}

static json_t *tolerations_for(const strings *taints)
{
    json_t *tolerations = json_build("[{s:s, s:s}]", "key", RESOURCE_GPU, "operator", "Exists");

    VEC_FOREACH(key, taints)
        if (!streq(*key, RESOURCE_GPU))
            json_array_append_new(tolerations, json_build("{s:s, s:s}", "key", *key, "operator", "Exists"));
    return tolerations;
}

static json_t *volcano_values(const struct migration *migration)
{
    const struct peer_settings *settings = migration->settings;
    json_t *values =
        json_build("{s:I}", "memoryFactor",
                   (json_int_t)(settings->volcano_memory_factor ? settings->volcano_memory_factor : 1));

    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++)
        json_object_set_new(json_ensure(values, "names", json_object()),
                            strchr(volcano_name(&(struct peer_settings){0}, limit), '/') + 1,
                            json_string(settings->volcano_names[limit]));
    if (!json_object_size(json_at(values, "names")))
        json_object_del(values, "names");
    return values;
}

json_t *migration_values(const struct migration *migration)
{
    const struct gpu_tools *tools = migration->tools;
    json_t *node = json_build("{s:{s:s}}", "nodeSelector", LABEL, "on");
    json_t *webhook = json_build("{s:{s:{s:s}}}", "namespaceSelector", "matchLabels", LABEL, "on");
    json_auto_t *tolerations = tolerations_for(&tools->taints);

    if (json_array_size(tolerations) > 1)
        json_object_set(node, "tolerations", tolerations);
    if (tools->schedulers.count)
        json_object_set_new(webhook, "replaceSchedulers", json_from_strings(&tools->schedulers));
    if (tools->evidence[TOOL_VOLCANO])
        json_object_set_new(webhook, "volcano", volcano_values(migration));
    return json_build("{s:s, s:o, s:o}", "driverRoot", tools->driver_root ? tools->driver_root : "/", "node",
                      node, "webhook", webhook);
}

/* Either command may be NULL. */
static void add_step(json_t *steps, const char *text, const char *first, const char *second)
{
    json_array_append_new(steps, json_build("{s:s, s:[o*, s*]}", "text", text, "commands",
                                            first ? json_from_text(first) : NULL, second));
}

/* Helm splits the option's value at commas, after the shell has taken off the quotes. */
static char *helm_command(const char *policy)
{
    struct text command = {0};
    bool quote = policy && policy[strspn(policy, PLAIN_CHARACTERS)];

    text_add(&command, "helm upgrade --install gpucarve deploy/helm/gpucarve -n gpucarve --create-namespace "
                       "-f values.yaml --set image=IMAGE");
    if (!policy)
        return command.data;
    text_add(&command, " --set-file policy=%s", quote ? "'" : "");
    for (const char *at = policy; *at; at++)
        text_add(&command, "%s%c", *at == '\'' ? "'\\'" : strchr(",\\", *at) ? "\\" : "", *at);
    text_add(&command, "%s", quote ? "'" : "");
    return command.data;
}

json_t *migration_steps(const struct migration *migration)
{
    const struct gpu_tools *tools = migration->tools;
    CLEANUP_FREE char *helm = helm_command(migration->policy);
    json_t *steps = json_array();

    if (tools->evidence[TOOL_DRA_DRIVER])
        add_step(steps,
                 "End the pods that hold claims of NVIDIA's DRA driver, and switch off its GPU plugin and "
                 "DeviceClasses "
                 "on every node: gpucarve has the same names. Its compute-domain driver can stay",
                 NULL, NULL);
    add_step(steps,
             tools->evidence[TOOL_GPUCARVE] ? "gpucarve is installed already. Add to its values those above "
                                              "that it lacks, but for the two selectors"
                                            : "Save the values as values.yaml, and install. No node or "
                                              "namespace is selected yet, so nothing changes",
             tools->evidence[TOOL_GPUCARVE] ? "helm get values gpucarve -n gpucarve -o yaml >values.yaml"
                                            : helm,
             NULL);
    if (tools->evidence[TOOL_GPUCARVE])
        add_step(steps, "Upgrade with the merged values", helm, NULL);
    add_step(steps, "Empty one GPU node, since gpucarve does not know what another tool has handed out",
             DRAIN, NULL);
    for (enum gpu_tool tool = 0; tool < TOOL_COUNT; tool++)
        if (has_switch(tools, tool))
            add_step(steps, switches[tool].text, switches[tool].off, NULL);
    if (tools->mig_disabled_label)
        add_step(
            steps,
            "Remove the label nvidia.com/mig.config if it is all-disabled, which would override the policy",
            "kubectl label node NODE nvidia.com/mig.config-", NULL);
    add_step(steps, "Give the node to gpucarve", "kubectl label node NODE " LABEL "=on", UNCORDON);
    add_step(steps, "Check it", "gpucarve doctor", "gpucarve status");
    add_step(steps,
             tools->schedulers.count
                 ? "Move one namespace. Its new pods that name a replaced scheduler go to the default one, "
                   "also those with no GPU"
                 : "Move one namespace. Its running pods stay as they are until they are replaced",
             "kubectl label namespace NAMESPACE " LABEL "=on", RESTART);
    add_step(
        steps,
        "Do the same for the other nodes and namespaces. Then remove the old tool, take nodeSelector and "
        "namespaceSelector out of values.yaml, and run the helm command again",
        NULL, NULL);
    return steps;
}

json_t *migration_way_back(const struct migration *migration)
{
    const struct gpu_tools *tools = migration->tools;
    json_t *steps = json_array();

    add_step(steps,
             "Give each namespace back, with the two selectors in the values. No manifest was changed, so "
             "its new pods "
             "go to the old tool",
             "kubectl label namespace NAMESPACE " LABEL "-", RESTART);
    add_step(steps, "Undo what gpucarve did to the cards and nodes, and remove it", "gpucarve uninstall",
             "helm uninstall gpucarve -n gpucarve");
    add_step(steps, "Take the label off the nodes", "kubectl label nodes --all " LABEL "-", NULL);
    for (enum gpu_tool tool = 0; tool < TOOL_COUNT; tool++)
        if (has_switch(tools, tool) || (tool == TOOL_DRA_DRIVER && tools->evidence[tool])) {
            CLEANUP_FREE char *text =
                xasprintf("%s: let it run on those nodes again", tool_names[tool].title);

            add_step(steps, text, switches[tool].on, NULL);
        }
    return steps;
}
