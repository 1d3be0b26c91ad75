/* Prepares claims again that the kubelet wrongly believes to be prepared.
 *
 * The kubelet prepares a claim once for all the pods that share it. If a grant goes without the kubelet's
 * knowledge, as when the daemon dies before it answers an unprepare, a pod that joins the claim waits for
 * ever for a CDI spec. For some minutes after each such chance, this module looks for those pods. */
#pragma once

#include "node/cards/prepare.h"

/* It starts out watching, since the last daemon may have died in an unprepare. */
struct reprepare *reprepare_new(struct node_state *node, struct preparer *preparer);
/* Takes NULL. */
void reprepare_free(struct reprepare *reprepare);

/* Call it after removing a grant that the kubelet may still believe is prepared. */
void reprepare_watch(struct reprepare *reprepare);
