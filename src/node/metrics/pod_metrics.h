/* The metrics of the pods on one card, and of their containers. */
#pragma once

#include "node/metrics/metric_table.h"
#include "node/metrics/pod_usage.h"

/* `labels` are the card's. */
void metrics_add_pods(struct prometheus_page *page, const char *labels, const struct card_reading *reading);
