/* The node daemon's HTTP endpoint: /metrics, /healthz and /readyz. */
#pragma once

#include "node/daemon.h"

int node_http_new(struct node *node, struct node_http **out, struct error *err);
/* Takes NULL. */
void node_http_free(struct node_http *server);
