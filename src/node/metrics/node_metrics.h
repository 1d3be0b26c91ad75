/* Writes the page /metrics: those of the node and its cards here, and those of pods in pod_metrics.c. */
#pragma once

#include "node/metrics/reading.h"

/* In Prometheus's text format. */
char *metrics_page(const struct reading *reading);
