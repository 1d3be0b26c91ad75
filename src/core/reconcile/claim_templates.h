/* Decides which ResourceClaimTemplates and group claims to create for stored pods, and which pods may go
 * on. */
#pragma once

#include "core/dra/claim.h"
#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

/* Reads pods, templates and claims. Each action is taken only once it has been needed for `delay_ms`. */
void claim_templates_decide(const struct cached_objects *objects, struct claim_options options,
                            int64_t delay_ms, struct timeline *timeline, struct actions *out);
