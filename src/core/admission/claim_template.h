/* Builds the objects that a rewritten pod names in its resourceClaims. Each is a ResourceClaimTemplate that
 * is named by a hash of its spec, or the ResourceClaim of a group. They carry no namespace. */
#pragma once

#include "core/dra/claim.h"
#include "core/request/pod_request.h"

/* The label of those objects and of rewritten pods. Its value is "true". */
#define KEY_MANAGED KEY_PREFIX "managed"
/* The annotation of a group's claim that holds its terms: what its members agreed on, in words. */
#define KEY_TERMS KEY_PREFIX "terms"

/* The object for one container of the request. `options.group` and `options.pod` are taken from the
 * request. */
json_t *claim_template_make(const struct pod_request *pod_request, const struct container_entry *entry,
                            struct claim_options options);
/* Only the spec of its claim. */
json_t *claim_template_spec(const struct pod_request *pod_request, const struct container_entry *entry,
                            struct claim_options options);
/* The group whose claim has this name; NULL for the name of a template. */
const char *claim_template_group(const char *name);
/* The terms of a group's claim, such as "30Gi"; NULL for any other object. */
const char *claim_template_terms(const json_t *object);
/* The terms that a pod wants, from the text of its annotation KEY_REQUEST; NULL if that names no group. */
char *claim_template_terms_wanted(const char *pod_request);

/* The element of a pod's resourceClaims that refers to `object` under the name `claim`. */
json_t *claim_template_reference(const json_t *object, const char *claim);
/* The name of the object that such an element refers to, or NULL if the element is not gpucarve's. */
const char *claim_template_named_by(const json_t *reference);
/* Builds that object for a stored pod, from the text of its annotation KEY_REQUEST. */
int claim_template_recover(const char *pod_request, const json_t *reference, struct claim_options options,
                           json_t **out, struct error *err);

/* A pod whose cards the planner chooses names claims of its own instead, which the planner makes. This is the
 * element of resourceClaims for one, and the name of the ResourceClaim in such an element, or else NULL. */
json_t *own_claim_reference(const char *pod_id, const char *claim);
const char *own_claim_named_by(const json_t *reference);
bool is_own_claim(const char *name);
