/* Keeps this node's ResourceSlices as they should be, and puts them back if they are deleted or edited. */
#pragma once

#include "node/dra/feature_probe.h"

struct publisher;

struct publisher *publisher_new(struct node *node, struct feature_probe *probe);
/* Takes NULL. */
void publisher_free(struct publisher *publisher);

/* Writes those that differ from the node's offers. It asks for another review when it could not. */
void publisher_publish(struct publisher *publisher, const struct cluster_features *features);
