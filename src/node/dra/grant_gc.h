/* Reads the claim of each grant every --collect-interval. It removes the grants whose claims have vanished
 * without an unprepare, and keeps the others' lists of pods up to date. */
#pragma once

#include "node/dra/reprepare.h"

struct grant_gc *grant_gc_new(struct node_state *node, struct preparer *preparer,
                              struct reprepare *reprepare);
/* Takes NULL. */
void grant_gc_free(struct grant_gc *gc);
