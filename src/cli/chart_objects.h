/* Tells the chart's workloads and pods from others that carry the same labels. */
#pragma once

#include "cli/cluster_client.h"

/* Selects the chart's workloads and their pods, and anything else that someone has labelled so. */
#define CHART_SELECTOR "app.kubernetes.io/name=gpucarve"

/* Gives the namespace of the release, or NULL if the chart is not installed. It is read from the chart's
 * ClusterRoleBinding, which a tenant cannot write. */
int chart_find_namespace(struct kube *kube, char **out, struct error *err);

/* The component, such as "node", of a workload or a pod that has the labels and the name that the chart gives
 * it; else NULL. The caller checks the namespace. */
const char *chart_component_of_workload(const json_t *workload);
const char *chart_component_of_pod(const json_t *pod);
