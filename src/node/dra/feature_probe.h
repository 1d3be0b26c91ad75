/* Asks the API server, with dry runs, which layout of ResourceSlices it takes: at start, and after an
 * upgrade. */
#pragma once

#include "core/dra/resource_slices.h"
#include "node/daemon.h"

struct cluster_features {
    enum pool_layout layout;
};

struct probe;

/* `learnt` runs after each probe. */
struct probe *probe_new(struct node *node,
                        void (*learnt)(const struct cluster_features *features, void *context),
                        void *context);
/* Takes NULL. */
void probe_free(struct probe *probe);
/* For when the server has refused or changed what the last probe said that it would take. */
void probe_again(struct probe *probe);
