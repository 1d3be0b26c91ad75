/* Packs a node's devices into ResourceSlices, within the API server's limits. */
#pragma once

#include "core/dra/device.h"

enum pool_layout {
    POOL_PLAIN,    /* the cluster has no shared counters */
    POOL_COMBINED, /* Kubernetes 1.34: counters are in the ResourceSlice of their devices */
    POOL_SPLIT,    /* 1.35 and later: counters have ResourceSlices of their own */
};

/* An array of ResourceSlices at generation 0, whose names sort in the order of the cards. */
json_t *pool_resource_slices(const char *node, const struct catalog *catalog, enum pool_layout layout);

/* A ResourceSlice with counters, for a dry run. Only an API server with that layout accepts it unchanged. */
json_t *pool_probe(const char *node, enum pool_layout layout);

/* The devices and counters of a ResourceSlice, without the attributes. */
json_t *pool_structure(const json_t *resource_slice);
