/* What each container of a pod asked for, and which claim serves it. A rewritten pod carries this in the
 * annotation KEY_REQUEST, in the form that docs/requests.md describes. */
#pragma once

#include "core/request/container_request.h"

/* Far above any real pod. It bounds the work that one pod can cause. */
#define POD_REQUEST_CONTAINERS_MAX 64

struct container_entry {
    char *container;
    char *claim;    /* its name in the pod's resourceClaims */
    json_t *limits; /* as they were written, or translated from another tool's spelling */
    struct container_request asked;
    json_t *written; /* if they were translated, the limits that were taken out for them; else NULL */
};

struct pod_request {
    struct request_annotations annotations;
    VEC(struct container_entry) containers; /* a claim is made for the first one that names it */
};

/* The pod's annotation, or NULL. */
const char *pod_request_text(const json_t *pod);
/* The caller clears `out`, also on failure. */
int pod_request_parse(const char *text, struct pod_request *out, struct error *err);
char *pod_request_print(const struct pod_request *pod_request);
void pod_request_clear(struct pod_request *pod_request);
void container_entry_clear(struct container_entry *entry);

/* Each gives NULL if there is none. */
const struct container_entry *pod_request_container(const struct pod_request *pod_request,
                                                    const char *container);
const struct container_entry *pod_request_owner(const struct pod_request *pod_request, const char *claim);

/* What all the pod's claims ask for. The elements are borrowed, so the caller frees only the array. */
requests pod_request_all(const struct pod_request *pod_request);
