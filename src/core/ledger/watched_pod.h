/* The parts of a Pod by which the node daemon judges its use of the cards. */
#pragma once

#include "base/json.h"

/* Keeps what node_pods_of and the functions below read. */
json_t *watched_pod_trim(json_t *pod);

/* Whether it runs, and is not being deleted. */
bool watched_pod_is_running(const json_t *trimmed);
/* The sizes that a member of a group asked for, added up; 0 if a container asked for all of the group's
 * piece. */
uint64_t watched_pod_member_mib(const json_t *trimmed);

/* The value of KEY_EVICT_WHEN_IDLE on a Pod or a Namespace, or NULL. */
const char *idle_annotation(const json_t *object);

struct idle_time {
    int64_t ms;       /* 0 if the pod is not to be evicted */
    const char *text; /* as it was written */
    bool of_namespace;
    const char *invalid; /* a value that was left out, as it is no length of time */
};

/* The shorter of a pod's and its namespace's values. Either may be NULL. */
struct idle_time idle_time_of(const char *of_pod, const char *of_namespace);
