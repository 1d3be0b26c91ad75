#include "node/metrics/node_metrics.h"

#include "base/quantity.h"
#include "core/fit/free.h"
#include "node/metrics/pod_metrics.h"
#include "node/state/offer_status.h"

static void add_resources(struct prometheus_page *page, const char *node_labels,
                          const struct node_state *node)
{
    CLEANUP(strings_clear) strings names = {0};

    VEC_FOREACH(state, &node->cards)
        VEC_FOREACH(offer, &(*state)->offers.list)
            if (offer->resource_name)
                strings_add_once(&names, offer->resource_name);
    VEC_FOREACH(name, &names) {
        CLEANUP_FREE char *labels = prometheus_labels(node_labels, "resource", *name, NULL);
        unsigned count = 0;

        VEC_FOREACH(state, &node->cards) {
            CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(&(*state)->offers);

            count += fit_count_named(&card, *name);
        }
        prometheus_add(page, METRIC_RESOURCE_FREE, labels, count);
    }
}

static void add_calls(struct prometheus_page *page, const char *node_labels, const char *call,
                      const struct call_stats *stats)
{
    CLEANUP_FREE char *labels = prometheus_labels(node_labels, "call", call, NULL);

    prometheus_add_histogram(page, METRIC_CALL_DURATION, labels, &stats->duration);
    prometheus_add(page, METRIC_CALL_ERRORS, labels, (double)stats->failures);
}

static void add_node(struct prometheus_page *page, const struct metrics_sources *sources)
{
    const struct node_state *node = sources->node;
    CLEANUP_FREE char *labels = prometheus_labels(NULL, "node", node->env->options->name, NULL);
    CLEANUP_FREE char *build =
        prometheus_labels(labels, "version", GPUCARVE_VERSION, "api",
                          node->env->options->device_plugin ? "device-plugin" : "dra", NULL);

    prometheus_add(page, METRIC_BUILD_INFO, build, 1);
    prometheus_add(page, METRIC_DRIVER_UP, labels, node->driver.discovered && !node->driver.failure);
    prometheus_add(page, METRIC_MPS_OUTAGE, labels, mps_watchdog_sees_outage(sources->mps_watchdog));
    add_calls(page, labels, "prepare", &sources->calls->prepares);
    add_calls(page, labels, "unprepare", &sources->calls->unprepares);
    add_resources(page, labels, node);
}

static bool is_healthy(const struct card_state *state)
{
    VEC_FOREACH(offer, &state->offers.list)
        if (!offer_is_healthy(state, offer))
            return false;
    return !state->record.card.failure;
}

static void add_memory(struct prometheus_page *page, const char *labels, const struct card_state *state)
{
    const struct card_record *record = &state->record;
    uint64_t card_mib = record->card.memory_mib ? record->card.memory_mib : record->config.memory_mib;
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(&state->offers);
    struct fit_free memory = fit_free(&card);

    if (!card_mib)
        return;
    prometheus_add(page, METRIC_CARD_MEMORY, labels, (double)(card_mib * MIB));
    prometheus_add(page, METRIC_CARD_GRANTED, labels, (double)(memory.granted_mib * MIB));
    prometheus_add(page, METRIC_CARD_FREE, labels, (double)(memory.usable_mib * MIB));
    prometheus_add(page, METRIC_CARD_FREE_RATED, labels, (double)(memory.rated_mib * MIB));
    prometheus_add(page, METRIC_CARD_LARGEST_FREE, labels, (double)(memory.largest_usable_mib * MIB));
    prometheus_add(page, METRIC_CARD_STRANDED, labels, (double)(fit_stranded_mib(&card, card_mib) * MIB));
}

static void add_card(struct prometheus_page *page, const struct card_reading *reading)
{
    const struct card_state *state = reading->state;
    const struct utilization *utilization = reading->utilization;
    const struct card *card = &state->record.card;
    CLEANUP_FREE char *name = xasprintf("gpu-%u", card->number), *index = xasprintf("%u", card->index);
    CLEANUP_FREE char *labels =
        prometheus_labels(NULL, "node", state->node->env->options->name, "card", name, NULL);
    CLEANUP_FREE char *info =
        prometheus_labels(labels, "uuid", card->uuid, "index", index, "product", card->product, "driver",
                          state->node->history.driver_version, NULL);

    prometheus_add(page, METRIC_CARD_INFO, info, 1);
    prometheus_add(page, METRIC_CARD_HEALTHY, labels, is_healthy(state));
    prometheus_add(page, METRIC_CARD_DRAINED, labels, state->drained);
    prometheus_add(page, METRIC_CARD_MEASURED, labels, utilization != NULL);
    add_memory(page, labels, state);
    if (utilization && utilization->used_mib != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_CARD_USED, labels, (double)utilization->used_mib * MIB);
    if (utilization && utilization->percent != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_CARD_UTILIZATION, labels, utilization->percent / 100.0);
    metrics_add_pods(page, labels, reading);
}

char *metrics_page(const struct reading *reading)
{
    struct prometheus_page *page = prometheus_page_new(metric_table, METRIC_COUNT);

    add_node(page, reading->sources);
    VEC_FOREACH(card, &reading->cards)
        add_card(page, card);
    return prometheus_page_finish(page);
}
