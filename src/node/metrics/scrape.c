#include "node/metrics/scrape.h"

#include "base/log.h"
#include "gpu/gpu.h"
#include "node/metrics/pod_usage.h"

#include <sys/param.h>

#define DEADLINE_MS 2000
/* Anyone on the pod network may scrape, and must not be able to keep NVML busy. */
#define SPACING_MS 250
/* The list of pods is fetched again when the grants change, or when it is this old. The short age applies
 * while a GPU process belongs to no listed pod, or while pods may join and leave a claim. */
#define PODS_AGE_MS 60000
#define PODS_SHORT_AGE_MS 2000

/* The utilization of one card. It is kept while its NVML call is open, which for a hung card outlasts the
 * scrape. */
struct measurement {
    struct metrics *metrics;
    char *uuid;
    bool asking, awaited, measured;
    struct utilization utilization;
    char *warning; /* the last that was logged */
};

struct metrics {
    struct metrics_sources sources;
    scraped_fn *scraped;
    void *context;
    struct timer *start, *deadline;
    bool scraping;
    int64_t ended_ms;
    VEC(struct measurement *) measurements;

    node_pods pods;
    piece_users users;
    bool listing;
    int64_t listed_ms;
    uint64_t listed_calls; /* how many prepares and unprepares there had been */
};

static uint64_t count_calls(const struct metrics *metrics)
{
    const struct prepare_stats *calls = metrics->sources.calls;

    return calls->prepares.duration.count + calls->unprepares.duration.count;
}

static void measurement_free(struct measurement *measurement)
{
    utilization_clear(&measurement->utilization);
    free(measurement->warning);
    free(measurement->uuid);
    free(measurement);
}

static struct measurement *measurement_of(struct metrics *metrics, const char *uuid)
{
    VEC_FOREACH(measurement, &metrics->measurements)
        if (streq((*measurement)->uuid, uuid))
            return *measurement;
    return *VEC_PUSH(&metrics->measurements,
                     NEW(struct measurement, .metrics = metrics, .uuid = xstrdup(uuid)));
}

static void finish(void *context)
{
    struct metrics *metrics = context;
    struct reading reading = {.sources = &metrics->sources};

    VEC_FOREACH(state, &metrics->sources.node->cards) {
        const struct measurement *measurement = measurement_of(metrics, (*state)->record.card.uuid);

        if (!(*state)->record.config.excluded)
            VEC_PUSH(&reading.cards, {*state, measurement->measured ? &measurement->utilization : NULL,
                                      &metrics->pods, &metrics->users});
    }
    metrics->scraped(&reading, metrics->context);
    VEC_FREE(&reading.cards);
    for (size_t i = metrics->measurements.count; i-- > 0;) {
        struct measurement *measurement = metrics->measurements.items[i];

        measurement->awaited = measurement->measured = false;
        if (!measurement->asking && !node_find_card(metrics->sources.node, measurement->uuid)) {
            measurement_free(measurement);
            VEC_REMOVE(&metrics->measurements, &metrics->measurements.items[i]);
        }
    }
    metrics->scraping = false;
    metrics->ended_ms = now_ms();
}

static bool is_measuring(const struct metrics *metrics)
{
    VEC_FOREACH(measurement, &metrics->measurements)
        if ((*measurement)->awaited)
            return true;
    return false;
}

static void finish_if_complete(struct metrics *metrics)
{
    if (metrics->scraping && !metrics->listing && !is_measuring(metrics))
        timer_set(metrics->deadline, 0);
}

/* After a failure, the last list is used. */
static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct metrics *metrics = context;

    metrics->listing = false;
    if (failure) {
        log_warning("cannot list the node's pods for the metrics: %s", failure->message);
    } else {
        node_pods_clear(&metrics->pods);
        metrics->pods = node_pods_of(json_at(list, "items"));
        piece_users_clear(&metrics->users);
        metrics->users = piece_users_of(json_at(list, "items"));
    }
    finish_if_complete(metrics);
}

static void list_pods_older_than(struct metrics *metrics, int64_t age_ms)
{
    const struct node_state *node = metrics->sources.node;

    if (metrics->listing || !node->grants.list.count ||
        (metrics->listed_ms && now_ms() - metrics->listed_ms < age_ms))
        return;

    CLEANUP_FREE char *path =
        kube_path("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName=%s", node->env->options->name);

    metrics->listing = true;
    metrics->listed_ms = now_ms();
    metrics->listed_calls = count_calls(metrics);
    kube_call(node->env->kube, KUBE_GET, path, NULL, on_pods, metrics);
}

static void on_measured(struct utilization *utilization, const struct error *failure, void *context)
{
    struct measurement *measurement = context;
    struct metrics *metrics = measurement->metrics;

    if (failure && failure->code == GPU_FAILED && !streq(failure->message, measurement->warning)) {
        log_warning("cannot measure %s: %s", measurement->uuid, failure->message);
        replace_string(&measurement->warning, failure->message);
    }
    measurement->asking = false;
    if (TAKE(measurement->awaited) && utilization) {
        utilization_clear(&measurement->utilization);
        measurement->utilization = TAKE(*utilization);
        measurement->measured = true;
        VEC_FOREACH(process, &measurement->utilization.processes)
            if (!node_pod_of_process(&metrics->pods, process->pid))
                list_pods_older_than(metrics, PODS_SHORT_AGE_MS);
    }
    finish_if_complete(metrics);
}

static int64_t pods_age_ms(const struct metrics *metrics)
{
    const struct node_state *node = metrics->sources.node;

    if (metrics->listed_calls != count_calls(metrics))
        return 0;
    VEC_FOREACH(grant, &node->grants.list) {
        unsigned users = 0;

        VEC_FOREACH(pod, &metrics->pods)
            users += node_pod_has_claim_of(pod, *grant);
        if ((*grant)->group || users > 1)
            return PODS_SHORT_AGE_MS;
    }
    return PODS_AGE_MS;
}

static void start(void *context)
{
    struct metrics *metrics = context;
    const struct node_state *node = metrics->sources.node;

    metrics->scraping = true;
    timer_set(metrics->deadline, DEADLINE_MS - SPACING_MS);
    VEC_FOREACH(state, &node->cards) {
        struct measurement *measurement = measurement_of(metrics, (*state)->record.card.uuid);

        if (measurement->asking || (*state)->record.config.excluded || (*state)->record.card.failure)
            continue;
        measurement->asking = measurement->awaited = true;
        gpu_measure(node->env->gpu, measurement->uuid, on_measured, measurement);
    }
    list_pods_older_than(metrics, pods_age_ms(metrics));
    finish_if_complete(metrics);
}

void metrics_scrape(struct metrics *metrics)
{
    if (!metrics->scraping)
        timer_set_by(metrics->start, MAX(metrics->ended_ms + SPACING_MS - now_ms(), 0));
}

struct metrics *metrics_new(const struct metrics_sources *sources, scraped_fn *scraped, void *context)
{
    struct metrics *metrics =
        NEW(struct metrics, .sources = *sources, .scraped = scraped, .context = context);

    metrics->start = timer_new(sources->node->env->loop, start, metrics);
    metrics->deadline = timer_new(sources->node->env->loop, finish, metrics);
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    VEC_FOREACH(measurement, &metrics->measurements)
        measurement_free(*measurement);
    VEC_FREE(&metrics->measurements);
    node_pods_clear(&metrics->pods);
    piece_users_clear(&metrics->users);
    timer_free(metrics->start);
    timer_free(metrics->deadline);
    free(metrics);
}
