/* Checks the ledger against the API server: rebuilds grants that were lost, and removes those whose claims
 * have vanished without an unprepare. */
#pragma once

#include "node/dra/reprepare.h"

struct grant_gc *grant_gc_new(struct node_state *node, struct preparer *preparer,
                              struct reprepare *reprepare);
/* Takes NULL. */
void grant_gc_free(struct grant_gc *gc);
