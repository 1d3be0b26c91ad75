/* The checks of what others have put into the cluster: pods and quotas. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "core/admission/match_conditions.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/budget/quota.h"
#include "core/cluster/trimmed_objects.h"
#include "core/planner/objects.h"

#define FIRST_MINOR_WITH_PARTITIONS 36
#define MINOR_THAT_CAPACITY_CRASHES 34

/* NVIDIA's components that conflict with gpucarve. They are recognised by their image or, since the GPU
 * Operator has several in one image, by their "app" label.
 */
static const struct nvidia_component {
    const char *marks[2], *name, *harm;
} components[] = {
    {{"gpu-feature-discovery"}, "GPU Feature Discovery", "both write the same labels"},
    {{"k8s-device-plugin", "nvidia-device-plugin"}, "device plugin", "both hand out the same cards"},
    {{"nvidia-gpu-device-plugin"}, "device plugin for GKE", "both hand out the same cards"},
    {{"k8s-dra-driver", "dra-driver-nvidia-gpu"}, "DRA driver", "both hand out the same cards"},
    {{"k8s-mig-manager", "nvidia-mig-manager"}, "MIG manager", "it destroys slices that are in use"},
};

static const struct nvidia_component *component_in(const json_t *pod, const json_t *container)
{
    const char *image = json_string_at(container, "image"), *app = json_string_at(pod, "metadata.labels.app");

    /* The other half of NVIDIA's DRA driver, which serves NVLink domains, does not conflict. */
    if (streq(json_string_at(container, "name"), "compute-domains") ||
        strstr(json_string_at(pod, "metadata.name"), "-controller-"))
        return NULL;
    for (const struct nvidia_component *component = components; component < components + COUNT_OF(components);
         component++)
        for (size_t i = 0; i < COUNT_OF(component->marks) && component->marks[i]; i++)
            if ((image && strstr(image, component->marks[i])) || (app && strstr(app, component->marks[i])))
                return component;
    return NULL;
}

/* A privileged container has every card anyway, and NVIDIA's own agents are privileged. */
static bool picks_cards(const json_t *container)
{
    JSON_FOREACH(variable, json_at(container, "env")) {
        const char *value = json_string_at(variable, "value");

        if (streq(json_string_at(variable, "name"), "NVIDIA_VISIBLE_DEVICES") &&
            (json_at(variable, "valueFrom") || (value && !streq(value, "void") && !streq(value, "none"))))
            return !json_true_at(container, "securityContext.privileged");
    }
    return false;
}

static json_t *scheduler_gates(const json_t *pod, const json_t *container)
{
    CLEANUP(text_clear) struct text line = {0};

    if (!streq(json_string_at(pod, "metadata.labels.component"), "kube-scheduler") ||
        !streq(json_string_at(pod, "metadata.namespace"), "kube-system") ||
        !streq(json_string_at(container, "name"), "kube-scheduler"))
        return NULL;
    JSON_FOREACH(word, json_at(container, "command"))
        text_add(&line, " %s", json_string_value(word));
    JSON_FOREACH(word, json_at(container, "args"))
        text_add(&line, " %s", json_string_value(word));
    return json_printable(line.data);
}

json_t *trim_pod_for_doctor(json_t *pod)
{
    json_auto_t *containers = pod_containers(pod), *trimmed = json_object();

    if (pod_has_ended(pod) || !json_string_at(pod, "metadata.name"))
        return NULL;
    JSON_FOREACH(container, containers)
        if (picks_cards(container))
            json_object_set_new(trimmed, "picksCards", json_true());
    JSON_FOREACH(container, json_at(pod, "spec.containers")) {
        const struct nvidia_component *component = component_in(pod, container);

        json_object_set_new(trimmed, "component", json_string(component ? component->name : NULL));
        json_object_set_new(trimmed, "schedulerOptions", scheduler_gates(pod, container));
    }
    json_object_update_new(trimmed, planner_trim_pod(pod));
    json_object_set_new(trimmed, "name",
                        json_sprintf("%s/%s", json_string_at(pod, "metadata.namespace"),
                                     json_string_at(pod, "metadata.name")));
    return TAKE(trimmed);
}

static void require_gate(report *findings, enum gate gate, const char *name, const char *loss)
{
    if (gate == GATE_UNKNOWN) {
        report_add(findings, CHECK_GATES, LEVEL_SKIPPED, "a dry run could not show whether %s is on", name);
    } else if (gate == GATE_OFF) {
        report_add(findings, CHECK_GATES, LEVEL_PROBLEM, "%s is off, so %s", name, loss);
        report_hint(findings,
                    "give kube-apiserver and kube-scheduler --feature-gates=%s=true, then restart gpucarve's "
                    "node daemons",
                    name);
    }
}

void check_gates(report *findings, unsigned minor, const struct gates *gates, json_t *pods)
{
    require_gate(findings, gates->partitionable_devices, "DRAPartitionableDevices",
                 "no slices are cut on demand, and a request for a size takes a whole card");
    require_gate(findings, gates->prioritized_list, "DRAPrioritizedList",
                 "most of the webhook's claims are refused");
    if (gates->consumable_capacity == GATE_ON && minor == MINOR_THAT_CAPACITY_CRASHES) {
        report_add(findings, CHECK_GATES, LEVEL_WARNING,
                   "DRAConsumableCapacity is on. On Kubernetes 1.34 it lets a claim for several devices "
                   "crash the scheduler");
        report_hint(findings, "turn it off in kube-apiserver and kube-scheduler, as gpucarve does not use "
                              "it; or upgrade to 1.35");
    }
    JSON_FOREACH(pod, gates->partitionable_devices == GATE_ON ? pods : NULL) {
        const char *options = json_string_at(pod, "schedulerOptions");

        if (!options || strcasestr(options, "DRAPartitionableDevices=true") ||
            strcasestr(options, "AllAlpha=true") ||
            (minor >= FIRST_MINOR_WITH_PARTITIONS && !strcasestr(options, "DRAPartitionableDevices=false")))
            continue;
        report_add(findings, CHECK_GATES, LEVEL_PROBLEM,
                   "DRAPartitionableDevices is on in the API server but not in %s, so GPU pods stay Pending",
                   json_string_at(pod, "name"));
        report_hint(findings, "give kube-scheduler --feature-gates=DRAPartitionableDevices=true");
    }
    report_pass(findings, CHECK_GATES, "the API server has those that gpucarve needs");
}

/* Kubernetes itself counts the names that the webhook leaves alone. */
static bool is_uncounted(const json_t *quota, const char *filter)
{
    JSON_FOREACH(cap, json_at(quota, "caps")) {
        const char *name = json_string_at(cap, "resource");

        if (!json_object_get(json_at(quota, "report.used"), json_string_at(cap, "key")) &&
            !(name && filter_leaves(filter, name)))
            return true;
    }
    return false;
}

void check_quotas(report *findings, json_t *quotas, const char *filter)
{
    CLEANUP(strings_clear) strings uncounted = {0}, faulty = {0};

    JSON_FOREACH(quota, quotas) {
        CLEANUP_FREE char *name = xasprintf("%s/%s", json_string_at(quota, "metadata.namespace"),
                                            json_string_at(quota, "metadata.name"));

        if (is_uncounted(quota, filter))
            strings_add(&uncounted, "%s", name);
        if (json_string_at(quota, "fault"))
            strings_add(&faulty, "%s (%s)", name, json_string_at(quota, "fault"));
    }

    CLEANUP_FREE char *uncounted_list = format_list(&uncounted, CHECK_NAMED_MAX);
    CLEANUP_FREE char *faulty_list = format_list(&faulty, CHECK_NAMED_MAX);

    if (uncounted.count) {
        report_add(findings, CHECK_QUOTAS, LEVEL_PROBLEM,
                   "gpucarve's controller has not counted the GPUs of the ResourceQuota%s %s",
                   PLURAL(uncounted.count), uncounted_list);
        report_hint(findings, "see that the controller runs, and is of the same release as this command");
    }
    if (faulty.count) {
        report_add(findings, CHECK_QUOTAS, LEVEL_PROBLEM, "not counted as written: the ResourceQuota%s %s",
                   PLURAL(faulty.count), faulty_list);
        report_hint(findings, "write the annotation as for a pod, such as \"A100,H100\", or remove it");
    }
    report_pass(findings, CHECK_QUOTAS, "every quota on GPUs is counted");
}

void check_visible_devices(report *findings, json_t *pods)
{
    CLEANUP(strings_clear) strings names = {0};

    JSON_FOREACH(pod, pods)
        if (json_true_at(pod, "picksCards"))
            strings_add(&names, "%s", json_string_at(pod, "name"));
    if (names.count) {
        CLEANUP_FREE char *list = format_list(&names, CHECK_NAMED_MAX);

        report_add(
            findings, CHECK_VISIBLE_DEVICES, LEVEL_WARNING,
            "NVIDIA_VISIBLE_DEVICES is set in pod%s %s. It gives no card, or under NVIDIA's runtime one that "
            "gpucarve hands to another pod too",
            PLURAL(names.count), list);
        report_hint(findings, "remove the variable and ask for " RESOURCE_GPU "; the annotation " KEY_PREFIX
                              "uuid picks a card");
    }
    report_pass(findings, CHECK_VISIBLE_DEVICES, "no pod picks cards by NVIDIA_VISIBLE_DEVICES");
}

static json_t *our_nodes(const struct snapshot *snapshot)
{
    json_t *ours = json_object();

    VEC_FOREACH(node, &snapshot->nodes)
        if (node->gpus.cards.count)
            json_object_set_new(ours, node->name, json_true());
    JSON_FOREACH(node, snapshot->objects.nodes)
        if (json_true_at(node, "ours"))
            json_object_set_new(ours, json_string_at(node, "metadata.name"), json_true());
    return ours;
}

static void report_conflict(report *findings, const strings *places, const char *name, const char *harm)
{
    CLEANUP_FREE char *list = format_list(places, CHECK_NAMED_MAX);

    if (!places->count)
        return;
    report_add(findings, CHECK_NVIDIA_PLUGIN, LEVEL_PROBLEM, "NVIDIA's %s runs beside gpucarve, and %s: %s",
               name, harm, list);
    report_hint(findings, "uninstall it, or keep it off gpucarve's nodes. In the GPU Operator's chart, set "
                          "devicePlugin.enabled, "
                          "gfd.enabled and migManager.enabled to false");
}

void check_nvidia_components(report *findings, const struct snapshot *snapshot, json_t *pods)
{
    CLEANUP(strings_clear) strings plugin_nodes = {0}, driver_nodes = {0};
    json_auto_t *ours = our_nodes(snapshot), *named = json_object();

    for (const struct nvidia_component *component = components; component < components + COUNT_OF(components);
         component++) {
        CLEANUP(strings_clear) strings places = {0};

        JSON_FOREACH(pod, pods) {
            const char *node = json_string_at(pod, "node");

            if (!streq(json_string_at(pod, "component"), component->name) || !json_object_get(ours, node))
                continue;
            strings_add(&places, "pod %s on %s", json_string_at(pod, "name"), node);
            json_object_set_new(named, node, json_true());
        }
        report_conflict(findings, &places, component->name, component->harm);
    }

    /* One that runs under another name, or outside a pod, still shows in what it publishes. */
    VEC_FOREACH(node, &snapshot->nodes) {
        if (json_object_get(named, node->name))
            continue;
        if (node->foreign && json_object_get(ours, node->name))
            strings_add(&driver_nodes, "%s has its ResourceSlices", node->name);
        if (node->gpus.cards.count && json_true_at(node->object, "pluginCards"))
            strings_add(&plugin_nodes, "%s has " RESOURCE_GPU " allocatable", node->name);
    }
    report_conflict(findings, &plugin_nodes, "device plugin, or another,", "both hand out the same cards");
    report_conflict(findings, &driver_nodes, "DRA driver", "both hand out the same cards");
    report_pass(findings, CHECK_NVIDIA_PLUGIN, "none of NVIDIA's plugins runs beside gpucarve");
}
