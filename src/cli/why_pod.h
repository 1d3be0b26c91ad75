/* Gathers what `gpucarve why` needs to know of a pod or a workload. Beyond the pod and its claims, what the
 * user may not read only costs detail. */
#pragma once

#include "cli/cluster_client.h"
#include "view/why.h"

/* Fails with the HTTP status as its code. */
int get_pod(struct kube *kube, const char *namespace, const char *name, json_t **out, struct error *err);
/* Fills in the object and the pods of a workload that has its kind and name. */
int get_workload(struct kube *kube, const char *namespace, struct workload *workload, struct error *err);
/* `workload` owns the pod, or is NULL. */
int explain_pod(const struct cluster_client *client, json_t *pod, const struct workload *workload,
                struct why_answer *out, struct error *err);
