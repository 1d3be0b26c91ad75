/* Works out the health of cards and nodes from what the snapshot shows of them. */
#pragma once

#include "core/cluster/snapshot.h"

enum health {
    HEALTH_OK,
    HEALTH_CLOSED, /* wholly or in part, for a reason that is not a fault */
    HEALTH_DRAINING,
    HEALTH_DRAINED,
    HEALTH_UNHEALTHY,
};

extern const char *const health_words[];

/* `*detail` gets the node daemon's reason, or NULL if it would add nothing. */
enum health health_of(const struct fit_card *card, const char **detail);

/* Why the scheduler skips all of a node's cards, such as "cordoned"; or NULL. */
const char *node_trouble(const struct cluster_node *node);
