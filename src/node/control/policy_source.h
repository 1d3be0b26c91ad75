/* The node's policy: which file it is, when that changes, and what holds while it is bad. */
#pragma once

#include "core/policy/policy.h"
#include "node/daemon.h"

#define POLICY_LABEL "nvidia.com/device-plugin.config"

struct policy_source *policy_source_new(struct node *node);
/* Takes NULL. */
void policy_source_free(struct policy_source *source);

enum policy_outcome {
    POLICY_INVALID,        /* there is no good policy */
    POLICY_WITHOUT_LAYOUT, /* the layout that the node's label names cannot be met, and was left out */
    POLICY_APPLIED,
};

/* Decides by the node's file, or by the last good one while that is bad; the last good one outlives a reboot.
 * Each problem and warning raises one event. */
enum policy_outcome policy_source_decide(struct policy_source *source, const struct inventory *inventory,
                                         struct decisions *out);
