/* The node daemon's HTTP endpoint: /metrics, /healthz and /readyz. */
#pragma once

#include "node/daemon.h"

int endpoint_new(struct node *node, struct endpoint **out, struct error *err);
/* Takes NULL. */
void endpoint_free(struct endpoint *endpoint);
