/* Checks, by reading from the API server, that a new pod agrees with the other members of its group.
 *
 * Two pods that disagree can both pass if they arrive together. The claim_templates loop then lets only one
 * side go on (core/reconcile/groups.h). */
#pragma once

#include "kube/client.h"

struct group_check;

/* `refusal` is NULL, or the reason to refuse the pod. `claim_is_ready` is true if the group's claim exists
 * with the pod's terms. The check has been freed by then. */
typedef void group_check_fn(const struct error *refusal, bool claim_is_ready, void *context);

/* `claim` is the ResourceClaim that the pod would have. `done` runs once, from the event loop. If the API
 * server gives no answer, the pod is not refused, and its claim does not count as ready. */
struct group_check *group_check_start(struct event_base *loop, struct kube *kube, const char *namespace,
                                      const json_t *claim, group_check_fn *done, void *context);
/* `done` does not run. Takes NULL. */
void group_check_cancel(struct group_check *check);
