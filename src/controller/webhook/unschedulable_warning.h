/* Warns at admission of a request that no card in the cluster could ever serve. That is never a reason to
 * refuse the pod, since an autoscaler may add the node that is lacking. Also warns of a count that gets
 * shares of one card, and of a MIG mode that may get a card without MIG. */
#pragma once

#include "controller/runtime/cluster_cache.h"
#include "core/admission/admission.h"

/* Remembers the answers for one generation of the snapshot. A zeroed one is empty. */
struct unschedulable_warnings {
    unsigned generation;
    json_t *by_request; /* by a hash of the request: its warning, or null */
};

/* Adds the warning to the admission's, if one is due. `flat` is as in struct claim_options. */
void unschedulable_warn(struct unschedulable_warnings *known, struct cluster_cache *cache,
                        struct admission *admission, bool flat);
void unschedulable_warnings_clear(struct unschedulable_warnings *known);
