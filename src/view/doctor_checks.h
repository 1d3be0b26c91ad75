/* The checks of `gpucarve doctor`. Each takes facts that cli/ has gathered, and adds its findings to the
 * report. */
#pragma once

#include "core/cluster/snapshot.h"
#include "view/doctor_report.h"

#define CHECK_CLUSTER "cluster"
#define CHECK_GATES "feature-gates"
#define CHECK_WEBHOOK "webhook"
#define CHECK_DAEMONS "daemons"
#define CHECK_QUOTAS "quotas"
#define CHECK_VISIBLE_DEVICES "visible-devices"
#define CHECK_NVIDIA_PLUGIN "nvidia-plugin"
#define CHECK_CARDS "cards"
#define CHECK_STRANDED "stranded-cards"
#define CHECK_EVICTIONS "evictions"
#define CHECK_CDI "cdi"
#define CHECK_DEFAULT_RUNTIME "default-runtime"
#define CHECK_DRIVER "driver"
#define CHECK_RESET "reset"

/* The most pods, nodes or cards that one finding names. */
#define CHECK_NAMED_MAX 5

enum gate {
    GATE_UNKNOWN,
    GATE_OFF,
    GATE_ON,
};

/* The API server's feature gates, as dry runs show them. */
struct gates {
    enum gate partitionable_devices, consumable_capacity, prioritized_list;
};

/* `pods` come from trim_pod_for_doctor. Any array may be NULL. */
void check_gates(report *findings, unsigned minor, const struct gates *gates, json_t *pods);
/* `quotas` come from trim_budget. `filter` is the webhook's match condition for pods, or NULL. */
void check_quotas(report *findings, json_t *quotas, const char *filter);
void check_visible_devices(report *findings, json_t *pods);
void check_nvidia_components(report *findings, const struct snapshot *snapshot, json_t *pods);
/* These two take the warning events of gpucarve's node daemons. */
void check_cards(report *findings, const struct snapshot *snapshot, json_t *events);
void check_ampere_cards(report *findings, const struct snapshot *snapshot, json_t *events);
/* The snapshot has claims, and nodes from planner_trim_node. It names the first few such nodes. */
void check_stranded_cards(report *findings, const struct snapshot *snapshot, json_t *pods);
/* `workloads` and `pods` are the chart's, from trim_daemon_workload and trim_daemon_pod. */
void check_daemons(report *findings, const struct snapshot *snapshot, json_t *workloads, json_t *pods);
/* `nodes` come from trim_node_for_doctor. */
void check_evictions(report *findings, json_t *nodes, int64_t now_s);
void check_runtime_versions(report *findings, const struct snapshot *snapshot);

/* It has the members of planner_trim_pod too. NULL for a pod that has ended. */
json_t *trim_pod_for_doctor(json_t *pod);
/* It has the members of planner_trim_node too. */
json_t *trim_node_for_doctor(json_t *node);
/* `component` is the chart's name for it, such as "node". Both give NULL if that is NULL. */
json_t *trim_daemon_pod(json_t *pod, const char *component);
json_t *trim_daemon_workload(json_t *workload, const char *component);
json_t *trim_node_event(json_t *event);

/* The checks of the machine that doctor runs on. */

/* `cards` is NULL if `failure` is not. */
void check_driver(report *findings, const char *root, const struct inventory *cards,
                  const struct error *failure);

enum runtime {
    RUNTIME_CONTAINERD,
    RUNTIME_CRIO,
};

struct runtime_facts {
    enum runtime runtime;
    const char *file;    /* its main configuration file, for messages */
    const char *version; /* as the Node has it, such as "containerd://1.7.24"; or NULL */
    json_t *settings;    /* from view/runtime_config.h */
    json_t *toolkit;     /* likewise, of nvidia-container-runtime */
};

void check_runtime(report *findings, const struct runtime_facts *facts);
