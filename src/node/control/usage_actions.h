/* Warns a pod that passes its size or is idle, and evicts it. No pod is evicted before the API server has
 * stored its warning. */
#pragma once

#include "core/ledger/idle_clock.h"
#include "core/ledger/watched_pod.h"
#include "node/state/env.h"

/* What is remembered of one pod between readings. A restart of the daemon forgets it. */
struct pod_record {
    const struct node_env *env;
    char *uid, *namespace, *name;
    bool seen; /* in this round */

    unsigned excess_readings; /* in a row */
    int64_t excess_warned_at;
    struct idle_clock idle;
    strings told_doubts;
    bool told_invalid, told_refusal;

    struct call *call;  /* a warning or an eviction that is under way */
    int64_t *stored_at; /* where that warning's time goes */
    char *why;          /* of that eviction */
    int64_t evict_after;
};

struct pod_record *pod_record_new(const struct node_env *env, const struct node_pod *pod);
void pod_record_free(struct pod_record *record);

/* Each takes one reading into account. `pod` is the trimmed Pod: it is evicted only if it has not changed
 * since. */

/* `device` is one on which it has passed its size, or NULL. */
void act_on_excess(struct pod_record *record, const json_t *pod, const struct pod_device *device,
                   const struct device_usage *usage);
/* `usage` is that of all its devices. `confirmed` is whether `time` is known to hold still. */
void act_on_idleness(struct pod_record *record, const json_t *pod, const struct idle_time *time,
                     bool confirmed, const struct device_usage *usage);
