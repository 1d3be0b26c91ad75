/* Tells which pods and events belong to a workload. It goes by the names of their owners, so it needs no
 * right to read ReplicaSets or Jobs, and works for a user who may not read the workload either. */
#pragma once

#include "base/json.h"

struct workload_kind {
    const char *name;
    const char *group, *plural;
    const char *short_name; /* as kubectl has it, or NULL */
    const char *via;        /* the kind through which it owns its pods, or NULL */
};

struct workload {
    const struct workload_kind *kind;
    char *name;
    json_t *object; /* NULL if the user may not read it */
    json_t *pods;   /* its own, from trim_owned_pod */
};

void workload_clear(struct workload *workload);

/* The kind that a word such as "deploy" or "deployment.apps" stands for, or NULL. */
const struct workload_kind *workload_kind_named(const char *word);
/* Sets the kind and the name if a Deployment owns the pod. */
bool deployment_of_pod(const json_t *pod, struct workload *out);

/* {"name", "created", "owner": {"kind", "name"}, "revision", "node", "claims", "pending", "ready", "leaving",
 * "ended"}; NULL for a pod that has no controller. */
json_t *trim_owned_pod(json_t *pod);
/* Whether `reference`, which has a "kind" and a "name", is what creates the workload's pods. */
bool workload_creates_through(const struct workload *workload, const json_t *reference);
/* Sets `pods` to those of the trimmed pods that are the workload's. */
void workload_select_pods(struct workload *workload, json_t *pods);
