/* The claims and classes that gpucarve generates. They select on the attributes of core/dra/device.h. */
#pragma once

#include "base/json.h"
#include "core/card/size.h"

#define DRIVER_NAME "gpu.nvidia.com"
#define CLASS_NAME "gpucarve"

/* Of the opaque config by which a claim tells the node daemon what no selector can. */
#define CONFIG_VERSION "gpucarve.io/v1"
#define CONFIG_KIND "PieceConfig"

/* The most devices that Kubernetes lets a claim hold. */
#define CLAIM_PIECES_MAX 32
/* The most equal shares that make one offer. */
#define CLAIM_SHARES_MAX 4

enum isolation {
    ISOLATION_ANY,
    ISOLATION_HARDWARE,
    ISOLATION_MPS,
};

/* One thing that a container asks for. */
struct request {
    /* "nvidia.com/gpu", "nvidia.com/mig-3g.40gb", "nvidia.com/gpu.shared", or a name from a policy. */
    char *resource_name;
    unsigned count;
    struct size size; /* if it is set, `count` pieces on different cards among those of that name */
    enum isolation isolation;
    char *choice; /* CEL that a card must also satisfy, or NULL */
};

typedef VEC(struct request) requests;

/* An order in which those that are hardest to place come first. */
int request_compare(const struct request *a, const struct request *b);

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
