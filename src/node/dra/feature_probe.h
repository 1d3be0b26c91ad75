/* Asks the API server, with dry runs, which layout of ResourceSlices it takes: at start, and after an
 * upgrade. */
#pragma once

#include "core/dra/resource_slices.h"
#include "node/daemon.h"

struct cluster_features {
    enum pool_layout layout;
};

struct feature_probe;

/* `learnt` runs after each probe. */
struct feature_probe *feature_probe_new(struct node *node,
                                        void (*done)(const struct cluster_features *features, void *context),
                                        void *context);
/* Takes NULL. */
void feature_probe_free(struct feature_probe *probe);
/* For when the server has refused or changed what the last probe said that it would take. */
void feature_probe_repeat(struct feature_probe *probe);
