/* Builds the Events that the controller raises on pods. */
#pragma once

#include "core/reconcile/actions.h"

/* The Event is named by a hash of its pod and its text. So raising it again, from this replica or another,
 * adds no second one. */
json_t *event_object(const struct pod_event *wanted);
