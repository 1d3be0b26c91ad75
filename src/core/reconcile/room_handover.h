/* The writes that give a reserved room to its pod. The room's cards are closed, so the scheduler cannot
 * allocate it, and the planner writes the allocation in its place. */
#pragma once

#include "core/reconcile/actions.h"

struct handover {
    const struct cached_objects *objects;
    const json_t *room;
    json_t *pod;
    bool node_is_tainted;
    const char *now; /* as a timestamp */
    struct actions *out;
};

/* Whether the API server has refused to change one of the pod's claims. `failed` is a set of api_write_key.
 */
bool handover_was_refused(const struct handover *handover, const json_t *failed);
/* Does what can be done before the room is free. Returns whether the caches show all of that. */
bool handover_prepare(const struct handover *handover);
/* Only for a room that is prepared, closed and free. */
void handover_allocate(const struct handover *handover);
/* A text that changes whenever one of the pod's claims does. */
char *handover_claim_versions(const struct handover *handover);
/* For a pod that has lost its room. */
void handover_undo(json_t *pod, const char *node, struct actions *out);
