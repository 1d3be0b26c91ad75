/* Says what keeps a running pod from being moved or preempted. Each answer completes "The pod ...", and is
 * NULL if nothing does. The caller frees it. */
#pragma once

#include "core/eviction/view.h"

/* Both pods are trimmed. `waiting` is the one that needs the room; for a move it may be NULL. */
char *move_obstacle(const struct eviction_view *view, const json_t *pod, const json_t *waiting);
char *preemption_obstacle(const struct eviction_view *view, const json_t *pod, const json_t *waiting);

/* Whether the policy and the marks let a pod be moved. It is the cheap part of move_obstacle. */
bool is_marked_movable(const struct eviction_view *view, const json_t *pod);

/* Whether the pod will have a replacement that RESERVED_TAINT does not keep off the node. */
bool replacement_ignores_taint(const json_t *pod);
