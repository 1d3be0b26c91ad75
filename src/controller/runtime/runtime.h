/* The parts of the controller that its loops and its webhook share. controller.c creates and frees them. */
#pragma once

#include "controller/runtime/leader_election.h"
#include "controller/runtime/metrics.h"
#include "controller/runtime/workarounds.h"

struct runtime {
    const struct controller_options *options;
    struct event_base *event_loop;
    struct kube *kube;
    struct cluster_cache *cache;
    struct owner *owner;
    struct leader *leader;
    struct workaround_poll *workarounds;
    struct claim_options claim_options;
    struct controller_metrics metrics;
};
