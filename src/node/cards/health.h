/* Handles Xids. A fatal one closes its card or slice until the card has recovered. */
#pragma once

#include "node/state/node_state.h"

/* A handler for gpu/gpu.h. Its context is the node_state. */
void health_on_xid(const char *uuid, unsigned xid, int slice_id, void *context);
/* Clears the faults that are over. Returns whether any fault changed. */
bool health_check(struct node_state *node);
/* For a card that has been drained. A reset leaves no trace that NVML shows, so the drain stands for one: the
 * card's faults then last only while the driver asks for recovery. */
void health_on_drained(struct card_state *state);
