/* The metrics of the pods on one card. */
#pragma once

#include "core/card/utilization.h"
#include "core/ledger/node_pods.h"
#include "node/metrics/metric_table.h"
#include "node/state/card_state.h"

/* `utilization` is NULL if the card was not measured. `labels` are the card's. */
void metrics_add_pods(struct prometheus_page *page, const char *labels, const struct card_state *state,
                      const struct utilization *utilization, const node_pods *pods);

/* NULL if the process has ended, is hidden from this PID namespace, or is of none of the pods. */
const struct node_pod *node_pod_of_process(const node_pods *pods, unsigned pid);
