#include "controller/runtime/metrics.h"

#include "base/prometheus.h"
#include "base/quantity.h"
#include "controller/runtime/resources.h"
#include "core/budget/quota.h"

#define PREFIX "gpucarve_controller_"

enum {
    BUILD_INFO,
    LEADER,
    CACHE_STALE,
    CACHE_OBJECTS,
    LOOP_DURATION,
    WRITES,
    EVICTIONS,
    BUDGET_LIMIT,
    BUDGET_USED,
    BUDGET_WAITING,
    ADMISSIONS,
    ADMISSION_DURATION,
    METRIC_COUNT,
};

static const struct prometheus_metric table[METRIC_COUNT] = {
    [BUILD_INFO] = {PREFIX "build_info", "The version of the controller.", PROMETHEUS_GAUGE},
    [LEADER] = {PREFIX "leader", "1 while this replica is the leader.", PROMETHEUS_GAUGE},
    [CACHE_STALE] = {PREFIX "cache_stale_seconds",
                     "For how long a cache has been cut off from the API server.", PROMETHEUS_GAUGE},
    [CACHE_OBJECTS] = {PREFIX "cache_objects", "The objects in a cache.", PROMETHEUS_GAUGE},
    [LOOP_DURATION] = {PREFIX "loop_duration_seconds", "The runs of a loop.", PROMETHEUS_HISTOGRAM},
    [WRITES] = {PREFIX "writes_total", "Writes to the API server.", PROMETHEUS_COUNTER},
    [EVICTIONS] = {PREFIX "evictions_total", "Pods that this replica has evicted.", PROMETHEUS_COUNTER},
    [BUDGET_LIMIT] = {PREFIX "budget_limit", "The cap of a GPU budget, in bytes for memory.",
                      PROMETHEUS_GAUGE},
    [BUDGET_USED] = {PREFIX "budget_used", "What the namespace holds of that cap.", PROMETHEUS_GAUGE},
    [BUDGET_WAITING] = {PREFIX "budget_waiting_pods", "Pods that wait for their namespace's budget.",
                        PROMETHEUS_GAUGE},
    [ADMISSIONS] = {PREFIX "admissions_total", "Requests to the webhook.", PROMETHEUS_COUNTER},
    [ADMISSION_DURATION] = {PREFIX "admission_duration_seconds",
                            "The time to answer a request to the webhook.", PROMETHEUS_HISTOGRAM},
};

struct loop_metrics *controller_metrics_add_loop(struct controller_metrics *metrics, const char *name)
{
    return *VEC_PUSH(&metrics->loops, NEW(struct loop_metrics, .name = name));
}

void controller_metrics_clear(struct controller_metrics *metrics)
{
    VEC_CLEAR(&metrics->loops, free_indirect);
}

bool write_counts_add(struct write_counts *counts, const struct error *failure)
{
    bool lost_race =
        failure && (failure->code == HTTP_STATUS_CONFLICT || failure->code == HTTP_STATUS_NOT_FOUND);

    ++*(!failure ? &counts->succeeded : lost_race ? &counts->conflicted : &counts->failed);
    return failure && !lost_race;
}

static void add_result(struct prometheus_page *page, size_t metric, const char *labels, const char *result,
                       uint64_t count)
{
    CLEANUP_FREE char *all = prometheus_labels(labels, "result", result, NULL);

    prometheus_add(page, metric, all, (double)count);
}

static void add_writes(struct prometheus_page *page, const char *loop, const struct write_counts *counts)
{
    CLEANUP_FREE char *labels = prometheus_labels(NULL, "loop", loop, NULL);

    add_result(page, WRITES, labels, "ok", counts->succeeded);
    add_result(page, WRITES, labels, "conflict", counts->conflicted);
    add_result(page, WRITES, labels, "failed", counts->failed);
}

static void add_evictions(struct prometheus_page *page, const struct controller_metrics *metrics)
{
    static const char *const reasons[EVICTED_COUNT] = {
        [EVICTED_FOR_PREEMPTION] = "preemption", [EVICTED_FOR_MOVE] = "move", [EVICTED_FOR_FAULT] = "fault"};

    for (enum eviction_reason reason = EVICTED_FOR_PREEMPTION; reason < EVICTED_COUNT; reason++) {
        CLEANUP_FREE char *labels = prometheus_labels(NULL, "reason", reasons[reason], NULL);
        uint64_t count = 0;

        VEC_FOREACH(loop, &metrics->loops)
            count += (*loop)->writes.evictions[reason];
        prometheus_add(page, EVICTIONS, labels, (double)count);
    }
}

static void add_budgets(struct prometheus_page *page, json_t *quotas)
{
    CLEANUP(caps_clear) caps list = caps_read(quotas, NULL);
    const char *last = NULL;

    VEC_FOREACH(cap, &list) {
        const char *namespace = json_string_at(cap->quota, "metadata.namespace");
        CLEANUP_FREE char *of_team = prometheus_labels(NULL, "namespace", namespace, NULL);
        CLEANUP_FREE char *labels =
            prometheus_labels(of_team, "resourcequota", json_string_at(cap->quota, "metadata.name"),
                              "resource", cap->key, NULL);
        double unit = cap->resource ? 1 : MIB;

        prometheus_add(page, BUDGET_LIMIT, labels, unit * (double)cap->limit);
        if (cap_reported_use(cap) >= 0)
            prometheus_add(page, BUDGET_USED, labels, unit * (double)cap_reported_use(cap));
        if (!streq(namespace, last))
            prometheus_add(page, BUDGET_WAITING, of_team,
                           (double)json_integer_at(cap->quota, "report.waiting"));
        last = namespace;
    }
}

static void add_caches(struct prometheus_page *page, const struct cluster_cache *cache)
{
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++) {
        CLEANUP_FREE char *labels = prometheus_labels(NULL, "kind", resource_plural(kind), NULL);

        if (!cluster_cache_watches(cache, kind))
            continue;
        prometheus_add(page, CACHE_STALE, labels,
                       (double)cluster_cache_stale_ms(cache, KIND_BIT(kind)) / 1000);
        prometheus_add(page, CACHE_OBJECTS, labels,
                       (double)json_object_size(cluster_cache_objects(cache)->of[kind]));
    }
}

static void add_admissions(struct prometheus_page *page, const struct admission_metrics *admissions)
{
    static const char *const webhooks[WEBHOOK_COUNT] = {"pods", "pod-updates", "workloads", "budget-pods",
                                                        "allocations"};
    static const char *const results[ADMISSION_RESULT_COUNT] = {"allowed", "refused", "invalid"};

    for (size_t i = 0; i < WEBHOOK_COUNT; i++) {
        CLEANUP_FREE char *labels = prometheus_labels(NULL, "webhook", webhooks[i], NULL);

        for (size_t result = 0; result < ADMISSION_RESULT_COUNT; result++)
            add_result(page, ADMISSIONS, labels, results[result], admissions[i].results[result]);
        prometheus_add_histogram(page, ADMISSION_DURATION, labels, &admissions[i].durations);
    }
}

char *controller_metrics_page(const struct controller_metrics *metrics, const struct cluster_cache *cache,
                              bool is_leader)
{
    struct prometheus_page *page = prometheus_page_new(table, METRIC_COUNT);
    CLEANUP_FREE char *version = prometheus_labels(NULL, "version", GPUCARVE_VERSION, NULL);

    prometheus_add(page, BUILD_INFO, version, 1);
    prometheus_add(page, LEADER, NULL, is_leader);
    add_caches(page, cache);
    VEC_FOREACH(loop, &metrics->loops) {
        CLEANUP_FREE char *labels = prometheus_labels(NULL, "loop", (*loop)->name, NULL);

        prometheus_add_histogram(page, LOOP_DURATION, labels, &(*loop)->runs);
        add_writes(page, (*loop)->name, &(*loop)->writes);
    }
    add_writes(page, "installation", &metrics->installation_writes);
    add_evictions(page, metrics);
    add_budgets(page, is_leader ? cluster_cache_objects(cache)->of[KIND_QUOTA] : NULL);
    add_admissions(page, metrics->admissions);
    return prometheus_page_finish(page);
}
