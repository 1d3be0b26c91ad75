/* Serving pods through DRA. */
#pragma once

#include "node/daemon.h"

int dra_front_new(struct node *node, struct front **out, struct error *err);
