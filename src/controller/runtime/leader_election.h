/* Elects one of the replicas, by a Lease. No clocks are compared: a Lease has run out once it has been seen
 * unchanged for its duration, and its holder steps down well before that. */
#pragma once

#include "kube/client.h"

#define LEASE_NAME "gpucarve-controller"

struct leader;

/* `identity` must differ between replicas that run. A replica that starts again under the same one goes on at
 * once. `changed` runs when this one has become the leader, or has stopped being it. */
struct leader *leader_new(struct event_base *loop, struct kube *kube, const char *namespace,
                          const char *identity, int64_t duration_ms, void (*changed)(void *context),
                          void *context);
/* For when the loop has stopped. Gives the Lease up, and runs the loop for that. Takes NULL. */
void leader_free(struct leader *leader);

/* By the clock, so it is right even in a process that has just been woken from a long stop. */
bool leader_leads(const struct leader *leader);
