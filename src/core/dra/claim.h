/* Writes the ResourceClaims and DeviceClasses that gpucarve generates. A claim prints the filters of
 * core/fit/filter.h as CEL over the attributes of core/dra/device.h. Templates are named by a hash of their
 * spec, so the text of the CEL must not change. */
#pragma once

#include "base/json.h"
#include "core/fit/filter.h"

struct claim_options {
    bool workarounds; /* fix the order of the cards, for a scheduler before Kubernetes 1.36 */
    /* Use subrequests only for several sized pieces, since Kueue does not support them. A count above 1 then
     * means shares only under a name that ends in ".shared", or with MPS isolation. */
    bool flat;
    const char *group; /* the claim is this group's one piece, run under MPS; or NULL */
    bool one_model;    /* the cards of a request for several pieces must be of one model */
    requests pod;      /* what all the pod's claims ask for, this one included */
};

/* As a constraint names it. */
#define ATTRIBUTE_OF_MODEL DRIVER_NAME "/productName"

/* The request of a group's claim. A member that names it gets no memory limit from the claim, and brings its
 * own in its environment. A member that names the whole claim gets that of the piece. */
#define CLAIM_GROUP_REQUEST "gpu"

/* The `spec` of a ResourceClaim for all that one container asks for. Equal requests give equal JSON. */
json_t *claim_spec(const requests *container, const struct claim_options *options);
/* A subrequest for `count` devices that pass the filter, the request's choice of card, and `test`: CEL on
 * `a`, the device's attributes. `filter` may be NULL. */
json_t *claim_subrequest(const struct request *request, const struct offer_filter *filter, unsigned count,
                         const char *test);
/* A CEL string literal. */
char *cel_string(const char *text);

/* Whether such a spec selects the same offers as one that was written with `flat`. */
bool claim_spec_is_flat(const json_t *spec);

/* An array of every DeviceClass that the controller keeps. `extended_resource` maps nvidia.com/gpu to one. */
json_t *claim_device_classes(bool extended_resource);
