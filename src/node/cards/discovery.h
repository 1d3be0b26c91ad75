/* Polls the driver every few seconds, to find cards that come or go and changes that others have made to
 * them. */
#pragma once

#include "node/state/node_state.h"

/* If cards are on record, polling waits for discovery_begin: they may be drained and about to be reset. */
struct discovery *discovery_new(struct node_state *node);
/* On a `drained` node NVML stays closed, and the stored records stand in for the first poll. */
void discovery_begin(struct discovery *discovery, bool drained);
/* Takes NULL. */
void discovery_free(struct discovery *discovery);

/* While discovery is paused, NVML is open only for as long as a card's reconciler needs it. */
void discovery_pause(struct discovery *discovery, bool paused);
