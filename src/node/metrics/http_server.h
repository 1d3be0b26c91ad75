/* The node daemon's HTTP endpoint: /metrics, /usage, /healthz and /readyz. */
#pragma once

#include "node/metrics/reading.h"

struct node_http;

int node_http_new(const struct metrics_sources *sources, struct node_http **out, struct error *err);
/* Takes NULL. */
void node_http_free(struct node_http *server);
