/* Admission: a pod that asks for GPUs in its limits becomes one that names claims.
 *
 * Rewriting first undoes any earlier rewriting, so a pod may come twice, or come as a copy of another. */
#pragma once

#include "core/admission/claim_template.h"
#include "core/admission/reapply.h"

struct admission_options {
    const strings *leave;      /* resource names that stay in the limits, and other tools' keys */
    const strings *tolerate;   /* keys of the taints that every GPU pod tolerates; may be NULL */
    json_t *limit_ranges;      /* of the pod's namespace, as core/admission/limit_range.h has them; or NULL */
    bool kubernetes_maps_gpus; /* it serves nvidia.com/gpu from our DeviceClass (DRAExtendedResource) */
    struct claim_options claims;
    enum placement_mode placement; /* for GPU pods that do not say */
    const char
        *pod_id; /* unique to this admission, for the names of claims. NULL leaves the pod to the scheduler */
    struct peer_settings peers;
};

struct admission {
    json_t *pod;       /* as it is to be */
    json_t *templates; /* the claim templates, or the claim of its group, that it refers to; by name */
    struct pod_request pod_request; /* what its containers asked for */
    strings warnings;
    bool planned;        /* it has PLANNER_GATE */
    bool has_own_claims; /* which the planner makes, so that it can choose the cards */
};

/* `pod` may be a workload's template. An error is a refusal, worded for the pod's author. The caller clears
 * `out`, also on failure. */
int admission_decide(json_t *pod, const struct admission_options *options, struct admission *out,
                     struct error *err);
void admission_clear(struct admission *admission);

/* The same for the template of a Deployment, a CronJob or the like. */
int admission_decide_workload(json_t *workload, const struct admission_options *options,
                              struct admission *out, struct error *err);
