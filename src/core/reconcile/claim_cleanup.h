/* Garbage collection of the ResourceClaimTemplates and group claims that no pod uses. */
#pragma once

#include "core/reconcile/actions.h"
#include "core/reconcile/timeline.h"

/* Reads pods, templates and claims, and finds those that have been unused for `keep_ms`. A group claim is
 * first marked, by a write in `out`. One whose group wants other terms is not kept for that long.
 *
 * Returns an array of at most `max` objects to delete, all of one namespace. They are offered again only
 * after another wait. */
json_t *claim_cleanup_decide(const struct cached_objects *objects, int64_t keep_ms, size_t max,
                             struct timeline *timeline, struct actions *out);

/* Deletes those of the `unused` objects that none of `live_pods` uses. That is an array of the namespace's
 * pods, read from the API server after the decision, in the form of cached_pod. */
void claim_cleanup_confirm(json_t *unused, json_t *live_pods, struct actions *out);
