/* Faults: a fatal Xid closes its card or slice until the card checks out. */
#pragma once

#include "node/daemon.h"

/* A handler for gpu.h, with the node as its context. */
void health_on_xid(const char *uuid, unsigned xid, int slice_id, void *context);
/* Clears the faults that are over. Returns whether there were any. */
bool health_check(struct node *node);
