#include "node/metrics/page.h"

#include "base/json.h"

#define PREFIX "gpucarve_"

static const struct {
    const char *name, *help;
} metrics[METRIC_COUNT] = {
    [METRIC_BUILD_INFO] = {"build_info", "The version, and the API through which the kubelet is served."},
    [METRIC_DRIVER_UP] = {"driver_up", "1 while NVIDIA's driver works."},
    [METRIC_MPS_OUTAGE] = {"mps_outage", "1 while pods have MPS shares and the MPS supervisor is down."},
    [METRIC_RESOURCE_FREE] = {"resource_free", "How many more of a resource name could be held at once."},
    [METRIC_CALL_DURATION] = {"call_duration_seconds", "How long a prepare or an unprepare took."},
    [METRIC_CALL_ERRORS] = {"call_errors_total", "Prepares and unprepares that failed."},
    [METRIC_CARD_INFO] = {"card_info", "What a card is."},
    [METRIC_CARD_HEALTHY] = {"card_healthy", "1 if no fault touches the card or any slice of it."},
    [METRIC_CARD_DRAINED] = {"card_drained", "1 if the admin wants no new work on the card."},
    [METRIC_CARD_MEASURED] = {"card_measured", "1 if NVML told of the card's use in time for this scrape."},
    [METRIC_CARD_MEMORY] = {"card_memory_bytes", "All the memory of the card."},
    [METRIC_CARD_GRANTED] = {"card_memory_granted_bytes", "Memory of the pieces that pods have."},
    [METRIC_CARD_FREE] = {"card_memory_free_bytes", "Memory that more pods could get."},
    [METRIC_CARD_LARGEST_FREE] = {"card_memory_largest_free_bytes",
                                  "The largest piece that a pod could get."},
    [METRIC_CARD_STRANDED] = {"card_memory_stranded_bytes", "Memory that is not granted, and fits no offer."},
    [METRIC_CARD_USED] = {"card_memory_used_bytes", "Memory in use."},
    [METRIC_CARD_UNATTRIBUTED] = {"card_memory_unattributed_bytes",
                                  "Memory of processes that belong to none of the card's pods."},
    [METRIC_CARD_UTILIZATION] = {"card_utilization_ratio", "The part of the time that the card was at work."},
    [METRIC_POD_GRANTED] = {"pod_memory_granted_bytes", "Memory that a pod has of a card or slice."},
    [METRIC_POD_USED] = {"pod_memory_used_bytes", "Memory that a pod's processes use of a card or slice."},
    [METRIC_POD_UTILIZATION] = {"pod_utilization_ratio",
                                "The part of the time that a card or slice worked for the pod."},
    [METRIC_POD_DEVICE_UTILIZATION] = {"pod_device_utilization_ratio",
                                       "The part of the time that a pod's card or slice worked for anyone."},
};

static const char *type_of(enum metric metric)
{
    if (metric == METRIC_CALL_DURATION)
        return "histogram";
    return has_suffix(metrics[metric].name, "_total") ? "counter" : "gauge";
}

/* Prometheus refuses a whole page for one value that is not UTF-8. */
static void add_label(struct text *labels, const char *name, const char *value)
{
    json_auto_t *valid = json_from_text(value ? value : "");

    text_join(labels, ",", "%s=\"", name);
    for (const char *rest = json_string_value(valid); *rest;) {
        int plain = (int)strcspn(rest, "\\\"\n");

        text_add(labels, "%.*s", plain, rest);
        rest += plain;
        if (*rest) {
            text_add(labels, "\\%c", *rest == '\n' ? 'n' : *rest);
            rest++;
        }
    }
    text_add(labels, "\"");
}

char *page_labels(const char *earlier, ...)
{
    struct text labels = {0};
    va_list pairs;

    if (earlier)
        text_add(&labels, "%s", earlier);
    va_start(pairs, earlier);
    for (const char *name; (name = va_arg(pairs, const char *));)
        add_label(&labels, name, va_arg(pairs, const char *));
    va_end(pairs);
    return text_take(&labels);
}

static void add_sample(struct page *page, enum metric metric, const char *suffix, const char *labels,
                       double value)
{
    text_add(&page->samples[metric], PREFIX "%s%s{%s} %.15g\n", metrics[metric].name, suffix, labels, value);
}

void page_add(struct page *page, enum metric metric, const char *labels, double value)
{
    add_sample(page, metric, "", labels, value);
}

void page_add_tally(struct page *page, const char *labels, const struct tally *tally)
{
    CLEANUP_FREE char *unbounded = page_labels(labels, "le", "+Inf", NULL);

    for (int i = 0; i < TALLY_BUCKETS; i++) {
        CLEANUP_FREE char *bound = xasprintf("%g", (double)tally_bounds_us[i] / 1e6);
        CLEANUP_FREE char *bounded = page_labels(labels, "le", bound, NULL);

        add_sample(page, METRIC_CALL_DURATION, "_bucket", bounded, (double)tally->within[i]);
    }
    add_sample(page, METRIC_CALL_DURATION, "_bucket", unbounded, (double)tally->count);
    add_sample(page, METRIC_CALL_DURATION, "_sum", labels, (double)tally->total_us / 1e6);
    add_sample(page, METRIC_CALL_DURATION, "_count", labels, (double)tally->count);
    page_add(page, METRIC_CALL_ERRORS, labels, (double)tally->failures);
}

char *page_take(struct page *page)
{
    struct text text = {0};

    for (enum metric i = 0; i < METRIC_COUNT; i++) {
        if (page->samples[i].data)
            text_add(&text, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n%s", metrics[i].name,
                     metrics[i].help, metrics[i].name, type_of(i), page->samples[i].data);
        text_clear(&page->samples[i]);
    }
    return text_take(&text);
}
