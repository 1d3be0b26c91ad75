/* Keeps this node's ResourceSlices as they should be, and puts them back if they are deleted or edited. */
#pragma once

#include "node/control/fabric.h"
#include "node/dra/feature_probe.h"

struct publisher;

struct publisher *publisher_new(struct node_state *node, const struct node_object *object,
                                const struct node_fabric *fabric, struct feature_probe *probe);
/* Takes NULL. */
void publisher_free(struct publisher *publisher);

/* Writes the ResourceSlices that differ from the node's offers. If it cannot yet, it triggers a reconcile for
 * later. */
void publisher_publish(struct publisher *publisher, const struct cluster_features *features);
