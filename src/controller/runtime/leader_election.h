/* Elects one of the replicas, by a Lease. No clocks are compared: a Lease has expired once it has been seen
 * unchanged for its duration, and its holder steps down well before that. */
#pragma once

#include "controller/runtime/options.h"
#include "controller/runtime/owner.h"

struct leader;

struct leader_handlers {
    /* While it returns false, this replica neither takes the Lease nor renews it. */
    bool (*is_eligible)(void *context);
    /* This replica has become the leader, or has stopped being it. */
    void (*changed)(void *context);
    void *context;
};

/* A replica is known by its host name and listening address. One that starts again under the same ones goes
 * on leading at once. */
struct leader *leader_new(struct event_base *loop, struct kube *kube,
                          const struct controller_options *options, const struct owner *owner,
                          const struct leader_handlers *handlers);
/* For when the event loop has stopped. Gives the Lease up, and runs the event loop for that. Takes NULL. */
void leader_free(struct leader *leader);

/* It reads the clock, so it is right even in a process that has just been woken from a long stop. */
bool leader_leads(const struct leader *leader);
/* Whether another replica holds the Lease and keeps renewing it. */
bool leader_is_elsewhere(const struct leader *leader);
