#include "core/replay/gpu_tools.h"

#include "core/admission/kai_request.h"
#include "core/cluster/trimmed_objects.h"
#include "core/replay/registered_cards.h"
#include "core/request/resource_names.h"

const struct tool_name tool_names[TOOL_COUNT] = {
    [TOOL_HAMI] = {"hami", "HAMi"},
    [TOOL_KAI] = {"kai", "KAI"},
    [TOOL_VOLCANO] = {"volcano", "Volcano's vGPU plugin"},
    [TOOL_NOS] = {"nos", "nos"},
    [TOOL_DRA_DRIVER] = {"nvidia-dra-driver", "NVIDIA's DRA driver"},
    [TOOL_GPU_OPERATOR] = {"gpu-operator", "The GPU Operator"},
    [TOOL_DEVICE_PLUGIN] = {"nvidia-device-plugin", "NVIDIA's device plugin"},
    [TOOL_GPUCARVE] = {"gpucarve", "gpucarve"},
};

/* The first row that is in an image's name decides. */
static const struct {
    const char *part;
    enum gpu_tool tool;
} images[] = {
    {"volcano-vgpu-device-plugin", TOOL_VOLCANO},
    {"projecthami/hami:", TOOL_HAMI},
    {"/kai-scheduler/", TOOL_KAI},
    {"nebuly-ai/", TOOL_NOS},
    {"k8s-dra-driver", TOOL_DRA_DRIVER},
    {"dra-driver-nvidia-gpu", TOOL_DRA_DRIVER},
    {"nvidia/gpu-operator:", TOOL_GPU_OPERATOR},
    {"nvidia/k8s-device-plugin", TOOL_DEVICE_PLUGIN},
    {"/gpucarve:", TOOL_GPUCARVE},
};

static const struct {
    const char *map, *key;
    enum gpu_tool tool;
} node_keys[] = {
    {"metadata.annotations", HAMI_REGISTER, TOOL_HAMI},
    {"metadata.annotations", VOLCANO_REGISTER, TOOL_VOLCANO},
    {"status.allocatable", "volcano.sh/vgpu-number", TOOL_VOLCANO},
    {"metadata.labels", "nos.nebuly.com/gpu-partitioning", TOOL_NOS},
    {"metadata.labels", "nvidia.com/gpu.deploy.device-plugin", TOOL_GPU_OPERATOR},
};

PRINTF(3, 4) static void note(struct gpu_tools *tools, enum gpu_tool tool, const char *format, ...)
{
    struct text evidence = {0};
    va_list args;

    if (tools->evidence[tool])
        return;
    va_start(args, format);
    text_vadd(&evidence, format, args);
    va_end(args);
    tools->evidence[tool] = evidence.data;
}

static const char *label_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(json_at(object, "metadata.labels"), key));
}

/* Takes the number that follows `key` in a file or an argument. */
static void read_factor(struct gpu_tools *tools, const char *text, const char *key)
{
    const char *at = text ? strstr(text, key) : NULL;
    uint64_t factor;

    if (!at)
        return;
    at += strlen(key);
    at += strspn(at, " \"");

    CLEANUP_FREE char *digits = xstrndup(at, strspn(at, "0123456789"));

    if (parse_unsigned(digits, VOLCANO_FACTOR_MAX, &factor))
        tools->volcano_memory_factor = factor;
}

static void read_container(struct gpu_tools *tools, const struct workload *workload, const json_t *container)
{
    const char *image = json_string_at(container, "image");

    if (!image)
        return;
    if (strstr(image, "nvidia/driver:"))
        tools->driver_root = "/run/nvidia/driver";
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        if (!strstr(image, images[i].part))
            continue;
        note(tools, images[i].tool, "%s %s runs %s", workload->kind, workload->name, image);
        JSON_FOREACH(argument, images[i].tool == TOOL_VOLCANO ? json_at(container, "args") : NULL)
            read_factor(tools, json_string_value(argument), "--gpu-memory-factor=");
        return;
    }
}

static const char *allocatable_gpus(const json_t *node)
{
    const char *name;
    json_t *amount;

    json_object_foreach(json_at(node, "status.allocatable"), name, amount)
        if (resource_kind(name) != RESOURCE_FOREIGN && !amount_is_zero(json_string_value(amount)))
            return name;
    return NULL;
}

static void read_node(struct gpu_tools *tools, json_t *node)
{
    const char *name = json_string_at(node, "metadata.name"), *served = allocatable_gpus(node);
    const char *product = label_of(node, RESOURCE_GPU ".product");
    json_auto_t *trimmed = trim_node(node);
    bool other_plugin = json_true_at(trimmed, "ours");
    uint64_t replicas = 0;

    if (other_plugin)
        note(tools, TOOL_GPUCARVE, "its node daemon has labelled the node %s", name);
    for (size_t i = 0; i < COUNT_OF(node_keys); i++)
        if (json_object_get(json_at(node, node_keys[i].map), node_keys[i].key)) {
            note(tools, node_keys[i].tool, "the node %s has %s", name, node_keys[i].key);
            other_plugin |= node_keys[i].tool != TOOL_GPU_OPERATOR;
        }
    if (!served && !other_plugin && !product)
        return;
    if (served && !other_plugin && !tools->evidence[TOOL_HAMI])
        note(tools, TOOL_DEVICE_PLUGIN, "the node %s has allocatable %s", name, served);
    if (label_of(node, "cloud.google.com/gke-accelerator") && !tools->driver_root)
        tools->driver_root = "/home/kubernetes/bin/nvidia";
    parse_unsigned(label_of(node, RESOURCE_GPU ".replicas"), UINT32_MAX, &replicas);
    tools->sharing_nodes += !other_plugin && streq(served, RESOURCE_GPU) && replicas > 1;
    tools->mig_nodes += !other_plugin && product && strstr(product, "-MIG-");
    tools->mig_disabled_label |= streq(label_of(node, RESOURCE_PREFIX "mig.config"), "all-disabled");
    JSON_FOREACH(taint, json_at(node, "spec.taints")) {
        const char *key = json_string_at(taint, "key");

        if (key && !strstr(key, "kubernetes.io/") && !after_prefix(key, KEY_PREFIX) &&
            !streq(json_string_at(taint, "effect"), "PreferNoSchedule"))
            strings_add_once(&tools->taints, key);
    }
}

static void read_object(struct gpu_tools *tools, json_t *object)
{
    const char *name = json_string_at(object, "metadata.name"), *key;
    json_t *value;

    if (!name)
        return;
    if (object_is(object, "Node"))
        read_node(tools, object);
    if (object_is(object, "ConfigMap") && streq(name, VOLCANO_CONFIG_MAP))
        json_object_foreach(json_at(object, "data"), key, value)
            read_factor(tools, json_string_value(value), "gpuMemoryFactor:");
    if (!object_is(object, "ResourceSlice") || !streq(json_string_at(object, "spec.driver"), DRIVER_NAME))
        return;

    json_auto_t *trimmed = trim_resource_slice(object);

    if (json_true_at(trimmed, "foreign") || json_object_size(json_at(trimmed, "cards")))
        note(tools, json_true_at(trimmed, "foreign") ? TOOL_DRA_DRIVER : TOOL_GPUCARVE,
             "it publishes the ResourceSlice %s", name);
}

static bool asks_volcano(const json_t *pod, const struct peer_settings *settings)
{
    return pod_has_limit(pod, volcano_name(settings, VOLCANO_NUMBER)) ||
           pod_has_limit(pod, volcano_name(settings, VOLCANO_MEMORY));
}

/* Volcano's own kind of Job names the scheduler once for all its pods, and by default that is Volcano. */
static const char *scheduler_of(const struct workload *workload)
{
    const char *own = pod_other_scheduler(workload->template);

    if (own || !after_prefix(json_string_at(workload->object, "apiVersion"), "batch.volcano.sh/"))
        return own;
    return json_at(workload->object, "spec.schedulerName") ? pod_other_scheduler(workload->object)
                                                           : "volcano";
}

/* Manifests alone show what they were written for. Volcano can stay where it only schedules whole cards,
 * since it allocates claims as the stock scheduler does. KAI would take each offer for a card. */
static void read_spellings(struct gpu_tools *tools, const struct workload *workload,
                           const struct peer_settings *settings)
{
    const json_t *pod = workload->template;
    const char *scheduler = scheduler_of(workload);
    bool has_limit = pod_gpu_limit(pod), volcano = asks_volcano(pod, settings);
    bool kai = kai_annotation(pod) || (has_limit && streq(scheduler, "kai-scheduler"));
    bool hami = has_limit && streq(scheduler, "hami-scheduler");

    if (scheduler && (kai || volcano || hami))
        strings_add_once(&tools->schedulers, scheduler);
    hami |= !tools->evidence[TOOL_GPUCARVE] &&
            (pod_has_limit(pod, RESOURCE_GPUMEM) || pod_has_limit(pod, RESOURCE_GPUMEM_PERCENTAGE) ||
             pod_has_limit(pod, RESOURCE_GPUCORES));
    if (kai || volcano || hami)
        note(tools,
             kai       ? TOOL_KAI
             : volcano ? TOOL_VOLCANO
                       : TOOL_HAMI,
             "%s %s is written for it", workload->kind, workload->name);
}

struct gpu_tools gpu_tools_find(json_t *objects, const workloads *list, const struct peer_settings *settings)
{
    struct gpu_tools tools = {0};

    VEC_FOREACH(workload, list)
        JSON_FOREACH(container, json_at(workload->template, "spec.containers"))
            read_container(&tools, workload, container);
    JSON_FOREACH(object, objects)
        read_object(&tools, object);
    VEC_FOREACH(workload, list)
        read_spellings(&tools, workload, settings);
    strings_sort(&tools.schedulers);
    strings_sort(&tools.taints);
    return tools;
}

void gpu_tools_clear(struct gpu_tools *tools)
{
    for (enum gpu_tool tool = 0; tool < TOOL_COUNT; tool++)
        free(tools->evidence[tool]);
    strings_clear(&tools->taints);
    strings_clear(&tools->schedulers);
    *tools = (struct gpu_tools){0};
}
