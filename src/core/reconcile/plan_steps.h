/* Takes the next step of one eviction plan: evicts its pods once its cards are closed, hands over each room
 * once that is free, and gives up what can no longer serve anyone. Every step follows from the caches, so a
 * new leader goes on where the old one stopped. */
#pragma once

#include "core/reconcile/actions.h"
#include "core/reconcile/room_state.h"
#include "core/reconcile/running_plans.h"
#include "core/reconcile/timeline.h"

struct plan_steps {
    const struct cached_objects *objects;
    const struct eviction_view *view;
    const struct running_plans *plans;
    struct room_checker checker;
    const json_t *failed_writes; /* a set of api_write_key */
    const char *now;             /* as a timestamp */
    struct timeline *timeline;
    struct actions *out;

    unsigned moves_left; /* under the rate limit */
    json_t *gave_up;     /* by UID, gets {"node", "moves"} for each waiting pod that loses its room */
};

/* Gives the plan as it should now be stored, or JSON null once it is over. It evicts and allocates only if
 * the plan `is_stored` as it is. */
json_t *plan_advance(struct plan_steps *steps, const struct stored_plan *stored, bool is_stored);
