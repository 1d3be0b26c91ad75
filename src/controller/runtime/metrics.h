/* The controller's counters, and the Prometheus page that shows them. docs/metrics.md describes each
 * metric. */
#pragma once

#include "base/histogram.h"
#include "controller/runtime/cluster_cache.h"
#include "core/reconcile/actions.h"

struct write_counts {
    uint64_t succeeded;
    uint64_t conflicted; /* the object had changed, had gone or existed already */
    uint64_t failed;
    uint64_t evictions[EVICTED_COUNT]; /* among those that succeeded */
};

struct loop_metrics {
    const char *name;
    struct histogram runs;
    struct write_counts writes;
};

enum webhook_kind {
    WEBHOOK_PODS,
    WEBHOOK_POD_UPDATES,
    WEBHOOK_WORKLOADS,
    WEBHOOK_BUDGET_PODS,
    WEBHOOK_ALLOCATIONS,
    WEBHOOK_COUNT,
};

enum admission_result {
    ADMISSION_ALLOWED,
    ADMISSION_REFUSED,
    ADMISSION_INVALID, /* the request was no AdmissionReview */
    ADMISSION_RESULT_COUNT,
};

struct admission_metrics {
    uint64_t results[ADMISSION_RESULT_COUNT];
    struct histogram durations;
};

/* A zeroed one is empty. */
struct controller_metrics {
    VEC(struct loop_metrics *) loops;
    struct write_counts installation_writes;
    struct admission_metrics admissions[WEBHOOK_COUNT];
};

/* The result lasts as long as `metrics`, and `name` must too. */
struct loop_metrics *controller_metrics_add_loop(struct controller_metrics *metrics, const char *name);
void controller_metrics_clear(struct controller_metrics *metrics);

/* `failure` is NULL for a write that succeeded. Returns whether it was a real failure, and not a lost
 * race. */
bool write_counts_add(struct write_counts *counts, const struct error *failure);

char *controller_metrics_page(const struct controller_metrics *metrics, const struct cluster_cache *cache,
                              bool is_leader);
