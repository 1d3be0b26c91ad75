/* Prepares a rewritten pod for Kueue, which queues a plain pod as it is stored, without its GPU limits.
 *
 * Kueue copies only the pod's spec into its Workload. So the request goes into the spec too, as a variable,
 * where core/admission/kueue_workload.h finds it. */
#pragma once

#include "core/admission/admission.h"

/* It holds the text of the annotation KEY_REQUEST. */
#define KUEUE_REQUEST_VARIABLE "GPUCARVE_REQUEST"

/* Call it after admission_decide. A pod is Kueue's if it has Kueue's scheduling gate. That webhook usually
 * follows ours, and the API server then calls ours again. With flat claims the pod is left as it is: Kueue
 * reads their templates by itself. */
void kueue_pod_prepare(struct admission *admission, const struct admission_options *options);

/* The variable's value in a pod or pod template, or NULL. */
const char *kueue_pod_request(const json_t *pod);

/* A new array of the pod's resourceClaims, less those that serve `request`. */
json_t *claims_beside_request(const json_t *pod, const struct pod_request *request);
