/* The metrics of the node and of its cards. */
#pragma once

#include "core/card/utilization.h"
#include "core/ledger/node_pods.h"
#include "node/cards/mps_watchdog.h"
#include "node/cards/prepare.h"
#include "node/metrics/metric_table.h"

/* What the metrics are read from. */
struct metrics_sources {
    const struct node_state *node;
    const struct prepare_stats *calls;
    const struct mps_watchdog *mps_watchdog;
};

void metrics_add_node(struct prometheus_page *page, const struct metrics_sources *sources);
/* Also adds the metrics of the card's pods. `utilization` is NULL if the card was not measured. */
void metrics_add_card(struct prometheus_page *page, const struct card_state *state,
                      const struct utilization *utilization, const node_pods *pods);
