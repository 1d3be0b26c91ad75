/* Works out the approvals that a waiting pod needs. A claim's pieces are not known until it is allocated, so
 * it is approved for the most that it can come to, or else for all that is left if that is enough for the
 * least. */
#pragma once

#include "core/budget/charge.h"

/* One card for each set of offers and model. */
typedef VEC(const struct fit_card *) card_kinds;

/* The caller frees the array. */
card_kinds card_kinds_of(const struct snapshot *snapshot);

struct estimate_inputs {
    const caps *caps;
    const int64_t *left; /* of each cap */
    const struct snapshot *snapshot;
    const card_kinds *kinds;
    const json_t *device_classes; /* by name */
    bool flat;                    /* as in struct claim_options */
};

struct estimate {
    json_t *approvals;           /* by the pod's name for each claim; NULL if it is over the budget */
    json_t *excluded_models;     /* the set of those on which it would be */
    const struct cap *short_cap; /* if it is, one that it would pass */
    int64_t needed;              /* of that */
};

/* `claims` has those of the pod's that are to be approved, by its names for them. Each is as the controller
 * caches it, or null if the planner has yet to make it. */
struct estimate estimate_pod(const struct estimate_inputs *inputs, const json_t *pod, json_t *claims);
void estimate_clear(struct estimate *estimate);
