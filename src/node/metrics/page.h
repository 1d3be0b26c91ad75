/* The metrics that there are, and Prometheus's text format. */
#pragma once

#include "base/histogram.h"
#include "base/text.h"

enum metric {
    METRIC_BUILD_INFO,
    METRIC_DRIVER_UP,
    METRIC_MPS_OUTAGE,
    METRIC_RESOURCE_FREE,
    METRIC_CALL_DURATION,
    METRIC_CALL_ERRORS,
    METRIC_CARD_INFO,
    METRIC_CARD_HEALTHY,
    METRIC_CARD_DRAINED,
    METRIC_CARD_MEASURED,
    METRIC_CARD_MEMORY,
    METRIC_CARD_GRANTED,
    METRIC_CARD_FREE,
    METRIC_CARD_LARGEST_FREE,
    METRIC_CARD_STRANDED,
    METRIC_CARD_USED,
    METRIC_CARD_UNATTRIBUTED,
    METRIC_CARD_UTILIZATION,
    METRIC_POD_GRANTED,
    METRIC_POD_USED,
    METRIC_POD_UTILIZATION,
    METRIC_POD_DEVICE_UTILIZATION,
    METRIC_COUNT,
};

/* Samples may be added in any order. A zeroed one is empty. */
struct page {
    struct text samples[METRIC_COUNT];
};

/* `earlier`, which may be NULL, and then more labels: names and values in turn, up to a NULL name. A value
 * may be any bytes, or NULL. */
char *page_labels(const char *earlier, ...) __attribute__((sentinel));

void page_add(struct page *page, enum metric metric, const char *labels, double value);
void page_add_tally(struct page *page, const char *labels, const struct tally *tally);
/* Leaves the page empty. */
char *page_take(struct page *page);
