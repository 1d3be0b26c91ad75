/* The kubelet prepares a claim once for all the pods that share it. If it never hears that an unprepare has
 * happened, a pod that joins the claim meanwhile waits for ever for a CDI spec. This finds such pods, for
 * some minutes after the kubelet may have been misled, and prepares their claims again. */
#pragma once

#include "node/daemon.h"

struct reprepare *reprepare_new(struct node *node);
/* Takes NULL. */
void reprepare_free(struct reprepare *reprepare);
