/* Admission of Kueue's Workloads, so that Kueue charges a Job and a plain pod alike, and admits both.
 *
 * A Workload holds a copy of each pod template, from which Kueue adds up the quota. No pod is made from that
 * copy. Kueue requires its containers to equal the original's, and compares neither its resourceClaims nor
 * its overhead. So gpucarve's claims are taken out, since Kueue would refuse them, and what the limits do not
 * show goes into the overhead. */
#pragma once

#include "core/admission/admission.h"

#define KUEUE_GROUP "kueue.x-k8s.io"

bool is_kueue_workload(const json_t *object);

/* A new copy of the Workload, as it is to be. Admitting that again changes nothing. A template whose pods
 * would be refused is left as it is. */
json_t *kueue_workload_admit(const json_t *workload, const struct admission_options *options);

/* The webhook's match condition for Workloads, from that for pods. */
char *filter_for_kueue_workloads(const char *pod_filter);
