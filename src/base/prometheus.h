/* Writes a page of metrics in the Prometheus text format.
 *
 * The caller has a table of its metrics, usually indexed by an enum, and adds samples in any order. The page
 * groups them by metric, as the format requires, and leaves out the metrics that have no sample. */
#pragma once

#include "base/histogram.h"
#include "base/text.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum prometheus_type {
    PROMETHEUS_GAUGE,
    PROMETHEUS_COUNTER,
    PROMETHEUS_HISTOGRAM,
};

struct prometheus_metric {
    const char *name; /* in full, such as "gpucarve_driver_up" */
    const char *help;
    enum prometheus_type type;
};

struct prometheus_page;

/* `metrics` must outlive the page. */
struct prometheus_page *prometheus_page_new(const struct prometheus_metric *metrics, size_t count);
/* Frees the page and returns its text. */
char *prometheus_page_finish(struct prometheus_page *page);

/* Formats labels for a sample: those of `earlier`, which may be NULL, and then names and values in turn, up
 * to a NULL name. A value may be any bytes, or NULL. */
char *prometheus_labels(const char *earlier, ...) __attribute__((sentinel));

/* `metric` is an index into the table. `labels` comes from prometheus_labels, or is NULL for none. */
void prometheus_add(struct prometheus_page *page, size_t metric, const char *labels, double value);
/* Adds the buckets, the sum and the count, in seconds. */
void prometheus_add_histogram(struct prometheus_page *page, size_t metric, const char *labels,
                              const struct histogram *histogram);
