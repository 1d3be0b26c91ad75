/* The metrics of the node and of its cards. */
#pragma once

#include "core/card/utilization.h"
#include "core/ledger/node_pods.h"
#include "node/cards/card_reconciler.h"
#include "node/metrics/metric_table.h"

void metrics_add_node(struct prometheus_page *page, const struct node *node);
/* With those of its pods. `load` is NULL if the card was not measured. */
void metrics_add_card(struct prometheus_page *page, const struct card_state *state,
                      const struct utilization *utilization, const node_pods *pods);
