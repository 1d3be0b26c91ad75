#include "base/prometheus.h"

#include "base/json.h"

struct prometheus_page {
    const struct prometheus_metric *metrics;
    size_t count;
    struct text *samples; /* one for each metric */
};

struct prometheus_page *prometheus_page_new(const struct prometheus_metric *metrics, size_t count)
{
    return NEW(struct prometheus_page, .metrics = metrics, .count = count,
               .samples = xcalloc(count, sizeof(struct text)));
}

char *prometheus_page_finish(struct prometheus_page *page)
{
    static const char *const type_names[] = {
        [PROMETHEUS_GAUGE] = "gauge",
        [PROMETHEUS_COUNTER] = "counter",
        [PROMETHEUS_HISTOGRAM] = "histogram",
    };
    struct text text = {0};

    for (size_t i = 0; i < page->count; i++) {
        const struct prometheus_metric *metric = &page->metrics[i];

        if (page->samples[i].data)
            text_add(&text, "# HELP %s %s\n# TYPE %s %s\n%s", metric->name, metric->help, metric->name,
                     type_names[metric->type], page->samples[i].data);
        text_clear(&page->samples[i]);
    }
    free(page->samples);
    free(page);
    return text_take(&text);
}

/* Prometheus refuses a whole page for one value that is not UTF-8, so such bytes are replaced. */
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

char *prometheus_labels(const char *earlier, ...)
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

static void add_sample(struct prometheus_page *page, size_t metric, const char *suffix, const char *labels,
                       double value)
{
    struct text *samples = &page->samples[metric];

    text_add(samples, "%s%s", page->metrics[metric].name, suffix);
    if (labels)
        text_add(samples, "{%s}", labels);
    text_add(samples, " %.15g\n", value);
}

void prometheus_add(struct prometheus_page *page, size_t metric, const char *labels, double value)
{
    add_sample(page, metric, "", labels, value);
}

void prometheus_add_histogram(struct prometheus_page *page, size_t metric, const char *labels,
                              const struct histogram *histogram)
{
    CLEANUP_FREE char *unbounded = prometheus_labels(labels, "le", "+Inf", NULL);

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        CLEANUP_FREE char *bound = xasprintf("%g", (double)histogram_bounds_us[i] / 1e6);
        CLEANUP_FREE char *bounded = prometheus_labels(labels, "le", bound, NULL);

        add_sample(page, metric, "_bucket", bounded, (double)histogram->buckets[i]);
    }
    add_sample(page, metric, "_bucket", unbounded, (double)histogram->count);
    add_sample(page, metric, "_sum", labels, (double)histogram->sum_us / 1e6);
    add_sample(page, metric, "_count", labels, (double)histogram->count);
}
