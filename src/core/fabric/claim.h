/* Reads the claims that hold offers of the fabric, and writes the binding conditions that the scheduler waits
 * for. */
#pragma once

#include "base/json.h"

#define CONDITION_ATTACHED "gpucarve.io/attached"
#define CONDITION_FAILED "gpucarve.io/attach-failed"

/* It points into the ResourceClaim. */
struct fabric_claim {
    json_t *object;
    const char *node; /* NULL if the allocation is not bound to one */
    json_t *results;  /* those of the fabric's pools */
    bool admitted;    /* its pods may bind, or have */

    /* The verdict of this round. */
    size_t ready; /* how many of its results are on a card that is ready */
    char *refusal;
};

typedef VEC(struct fabric_claim) fabric_claims;

/* The part of a ResourceClaim that the functions here read. */
json_t *fabric_claim_trim(json_t *claim);
/* Those of an informer's objects that hold such offers and have not been refused, the earliest first. */
fabric_claims fabric_claims_read(json_t *objects);
void fabric_claims_clear(fabric_claims *claims);

/* How many of the claim's results are of that pool. */
size_t fabric_claim_count(const struct fabric_claim *claim, const char *pool);
/* Only the first refusal is kept. A claim that was admitted is never refused. */
void fabric_claim_refuse(struct fabric_claim *claim, const char *format, ...) PRINTF(2, 3);

/* The merge patch of its status that gives the verdict, or NULL while there is none to give. `time` is now,
 * as in RFC 3339. */
json_t *fabric_claim_patch(const struct fabric_claim *claim, const char *time);
