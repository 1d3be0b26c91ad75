/* Reads the leading controller's policy for evictions. */
#pragma once

#include "core/eviction/policy.h"
#include "kube/client.h"

int eviction_policy_fetch(struct kube *kube, struct eviction_policy *out, struct error *err);
