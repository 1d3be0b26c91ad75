/* Everything that one pod needs from a node, as filters. Make it once, and try it on any number of nodes. */
#pragma once

#include "core/fit/filter.h"
#include "core/fit/node.h"
#include "core/request/pod_request.h"

struct fit_request {
    const struct request *request;
    const char *claim; /* its name in the pod's resourceClaims */
    struct filter_context context;
    struct offer_filter filter;
};

struct fit_pod {
    VEC(struct fit_request) requests; /* those that are hardest to place first */

    /* The planner can order an exact share for it. Only a search for a lone piece, with no `out`, tries
     * that. */
    bool exact_shares;

    const char *product, *driver_version, *uuid; /* the annotations that choose cards. Any may be NULL */
    json_t *product_cache;                       /* whether each model seen so far matches `product` */

    /* For a pod that chooses models as HAMi or Volcano does. `product` is then only text for messages. */
    const json_t *gputype_annotations;
    char *gputype_text;
};

/* It points into `pod_request`. A container that uses another's claim adds nothing. `flat` is as in struct
 * claim_options. */
struct fit_pod fit_pod_make(const struct pod_request *pod_request, bool flat);
void fit_pod_clear(struct fit_pod *pod);
/* Notes that the claim of that name was written flat. */
void fit_pod_flatten(struct fit_pod *pod, const char *claim);

enum card_mismatch {
    MISMATCH_NONE,
    MISMATCH_PRODUCT,
    MISMATCH_DRIVER_VERSION,
    MISMATCH_UUID,
};

/* The first of the pod's annotations that rules out the card. */
enum card_mismatch fit_pod_mismatch(const struct fit_pod *pod, const struct fit_card *card);
