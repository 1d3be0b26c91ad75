/* Needs: the objects that must exist for a rewritten pod to start. Each is a ResourceClaimTemplate that is
 * named by a hash of its spec, or the ResourceClaim of a group. They carry no namespace. */
#pragma once

#include "core/dra/claim.h"
#include "core/request/pod_request.h"

/* The label of needs and of rewritten pods. Its value is "true". */
#define KEY_MANAGED KEY_PREFIX "managed"
/* The annotation of a group's claim that says in words what its members agreed on. */
#define KEY_TERMS KEY_PREFIX "terms"

/* For one of the record's askers. The group and the rest of the pod come from the record, not from `options`.
 */
json_t *claim_template_make(const struct pod_request *pod_request, const struct container_entry *entry,
                            struct claim_options options);
/* The group whose claim has this name; NULL for the name of a template. */
const char *claim_template_group(const char *name);
/* What a group's claim was made for, such as "30Gi"; NULL for any other object. */
const char *claim_template_terms(const json_t *need);

/* The element of a pod's resourceClaims that refers to `need` under the name `claim`. */
json_t *claim_template_reference(const json_t *need, const char *claim);
/* The name of the need that such an element refers to, or NULL if the element is not gpucarve's. */
const char *claim_template_named_by(const json_t *reference);
/* That need, made anew from the text of the pod's record. */
int claim_template_recover(const char *pod_request, const json_t *reference, struct claim_options options,
                           json_t **out, struct error *err);
