/* Measures, in rounds, the cards of pods that could pass their size or are to be evicted when idle, and hands
 * each pod's use to usage_actions.h. On a node without grants it reads nothing. */
#pragma once

#include "node/state/node_state.h"

struct usage_watch;

struct usage_watch *usage_watch_new(struct node_state *node);
/* Its calls to the cards stay open, so the loop must not run again. Takes NULL. */
void usage_watch_free(struct usage_watch *watch);
