/* The pods of a node, and which of them a process or a claim belongs to. */
#pragma once

#include "core/ledger/ledger.h"

struct node_pod {
    char *uid, *namespace, *name;
    strings containers; /* the runtime's IDs */
    strings claims;     /* by name */
};

typedef VEC(struct node_pod) node_pods;

/* From an array of Pods. Those that have ended are left out. */
node_pods node_pods_of(json_t *pods);
void node_pods_clear(node_pods *list);

/* `cgroups` is the text of /proc/PID/cgroup. NULL if it names none of them. */
const struct node_pod *node_pod_of_cgroups(const node_pods *list, const char *cgroups);
/* The kubelet prepares a claim once, so a grant does not know of the pods that have joined it since. */
bool node_pod_has_claim_of(const struct node_pod *node_pod, const struct grant *grant);
/* By its claim, or because the grant names the pod, which is all that the device plugin API has. */
bool node_pod_has_grant(const struct node_pod *node_pod, const struct grant *grant);
