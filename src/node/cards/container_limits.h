/* Puts the memory limits of shares on their containers' cgroups, as gpu/limit_request.h asks. */
#pragma once

#include "node/state/node_state.h"

struct container_limits;

int container_limits_new(struct node_state *node, struct container_limits **out, struct error *err);
/* Its calls to the cards stay open, so the loop must not run again. Takes NULL. */
void container_limits_free(struct container_limits *limits);
