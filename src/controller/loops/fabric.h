/* The leader's work for the fabric: it publishes the cards, and attaches them where claims want them.
 * core/fabric/state_machine.h decides each step. */
#pragma once

#include "controller/runtime/leader_election.h"
#include "core/fabric/state_machine.h"

struct fabric_options {
    const char *program;   /* NULL if the site has no fabric */
    struct policy *policy; /* or NULL */
    struct fabric_times times;
    int64_t poll_ms;
};

struct fabric;

/* `owners` are the ownerReferences of what it makes, or NULL. They must outlive it. */
struct fabric *fabric_new(struct event_base *loop, struct kube *kube, const struct leader *leader,
                          const struct fabric_options *options, json_t *owners);
/* Kills the open calls of the program. For when the `kube` is about to be freed. Takes NULL. */
void fabric_free(struct fabric *fabric);
