/* The second half of `gpucarve uninstall`: stops the daemons, and removes what they have put in the cluster.
 * Each step can be repeated. */
#pragma once

#include "cli/cluster_client.h"

/* Deletes the chart's DaemonSets and Deployment, which would otherwise put everything back. `namespace` is
 * the release's, or NULL if there is none. */
int uninstall_delete_workloads(struct kube *kube, const char *namespace, struct error *err);
/* Deletes the webhook configuration, the DeviceClasses, the claim templates, the group claims, and the
 * ResourceSlices of the fabric. */
int uninstall_delete_objects(struct kube *kube, struct error *err);
/* Deletes a node's ResourceSlices, and takes gpucarve's labels and annotations off it. */
int uninstall_clean_node(struct kube *kube, json_t *node, struct error *err);
