/* Finds the node's policy file, polls it for changes, and falls back on the last good policy while it is
 * invalid. */
#pragma once

#include "core/policy/policy.h"
#include "node/control/node_object.h"

#define POLICY_LABEL "nvidia.com/device-plugin.config"

struct policy_source *policy_source_new(const struct node_env *env, const struct node_object *object);
/* Takes NULL. */
void policy_source_free(struct policy_source *source);

enum policy_outcome {
    POLICY_INVALID,        /* there is no good policy */
    POLICY_WITHOUT_LAYOUT, /* the layout that the node's label names cannot be met, and was left out */
    POLICY_APPLIED,
};

/* Decides each card's config. The last good policy is stored on disk, so it also applies after a reboot. Each
 * problem raises one event. `overlap` says whether the cluster accepts offers that overlap. */
enum policy_outcome policy_source_decide(struct policy_source *source, const struct inventory *inventory,
                                         bool overlap, struct decisions *out);
