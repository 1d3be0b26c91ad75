/* The claims and classes that gpucarve generates. They select on the attributes of core/dra/device.h. */
#pragma once

#include "base/json.h"
#include "core/card/size.h"
#include "core/request/request.h"

struct claim_options {
    bool workarounds; /* for the scheduler before Kubernetes 1.36; they need subrequests */
    bool flat;        /* no subrequests but for several sized pieces, as Kueue needs; no count means shares */
    const char *group; /* the claim is this group's one piece, run under MPS; or NULL */
    requests pod;      /* what all the pod's claims ask for, this one included */
};

/* The request of a group's claim. A member that names it gets no memory limit from the claim, and brings its
 * own in its environment. A member that names the whole claim gets that of the piece. */
#define CLAIM_GROUP_REQUEST "gpu"

/* The `spec` of a ResourceClaim for all that one container asks for. Equal requests give equal JSON. */
json_t *claim_spec(const requests *wanted, const struct claim_options *options);

/* An array of every DeviceClass that the controller keeps. `extended_resource` maps nvidia.com/gpu to one. */
json_t *claim_device_classes(bool extended_resource);
