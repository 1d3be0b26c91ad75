/* Looks at the driver every few seconds, for cards that come or go and for what others have done to them. */
#pragma once

#include "node/daemon.h"

/* With cards on record it waits for `discovery_begin`, since they may be drained and about to be reset. */
struct discovery *discovery_new(struct node *node);
/* For a `drained` node the records stand in for the first look. */
void discovery_begin(struct discovery *discovery, bool drained);
/* Takes NULL. */
void discovery_free(struct discovery *discovery);

/* While it is paused, NVML is opened only for as long as a steward needs it. */
void discovery_pause(struct discovery *discovery, bool paused);
