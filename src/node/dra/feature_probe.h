/* Asks the API server, with dry runs, which layout of ResourceSlices it takes: at start, and after an
 * upgrade. */
#pragma once

#include "core/dra/resource_slices.h"
#include "node/state/env.h"

struct cluster_features {
    enum pool_layout layout;
};

struct feature_probe;

/* `done` runs after each probe. */
struct feature_probe *feature_probe_new(const struct node_env *env,
                                        void (*done)(const struct cluster_features *features, void *context),
                                        void *context);
/* Takes NULL. */
void feature_probe_free(struct feature_probe *probe);
/* Call it when the API server has refused or changed a ResourceSlice of the layout that it accepted
 * before. */
void feature_probe_repeat(struct feature_probe *probe);
