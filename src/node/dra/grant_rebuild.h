/* Rebuilds the grants that were lost while the daemon was down.
 *
 * At each start it reads the node's pods, and the claims of theirs that have no grant. A claim's grant is
 * lost if a file of it is left, or if a pod with it has had a sandbox or a container since the last reboot.
 * The grants are rebuilt once the cards are known. Until then the ledger counts as incomplete: nothing on a
 * card is undone, and prepares wait. */
#pragma once

#include "node/state/node_state.h"

/* `verified` runs once, when it is known which grants are lost. Publish nothing before then, since the last
 * daemon's ResourceSlices show which slices it cut. */
struct grant_rebuild *grant_rebuild_new(struct node_state *node, void (*verified)(void *context),
                                        void *context);
/* Takes NULL. */
void grant_rebuild_free(struct grant_rebuild *rebuild);

/* Call it in a reconcile. Returns true if it has just rebuilt grants, which outdates that reconcile's
 * offers. */
bool grant_rebuild_advance(struct grant_rebuild *rebuild);
