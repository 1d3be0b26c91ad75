/* What Kueue is to charge for a pod's GPUs. docs/kueue.md has the table. */
#pragma once

#include "core/request/pod_request.h"

/* A charge of 0 under this name says that every nvidia.com/gpu of the pod counts sized pieces. A Kueue
 * transformation can multiply by it, and Kueue needs no quota for a 0. */
#define RESOURCE_WHOLE_CARDS KEY_PREFIX "whole-cards"

/* The part of the charge for `request` that Kueue does not find in the limits of the containers of `pod`, as
 * a new object of quantities by resource name. `pod` is a template as it was written, or a rewritten pod. */
json_t *kueue_missing_charge(const json_t *pod, const struct pod_request *request);
