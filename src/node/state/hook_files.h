/* The copy of this program that the container runtime runs as a hook; see mps/limit_hook.h. The host may have
 * no C library that suits it, so the copy in the state directory has its own loader and libraries. */
#pragma once

#include "node/state/node_state.h"

/* Makes the copy when a card first needs it, and again if it is removed. Sets `hook` of the node, and returns
 * whether that has changed. */
bool hook_files_update(struct node_state *node);

/* The hook's argument vector, whose first word is its path. */
strings hook_command(const struct node_options *options, const char *claim, const char *card, uint64_t mib);
