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

/* A card that can have exact shares has a ResourceSlice of its own, which starts with the whole card. This
 * makes only that one, given its name and the number in the pool. */
json_t *pool_card_resource_slice(const char *node, const struct catalog *catalog,
                                 const struct listing *listing, enum pool_layout layout, const char *name,
                                 size_t count);

/* A ResourceSlice with counters, for a dry run. Only an API server with that layout accepts it unchanged. */
json_t *pool_probe(const char *node, enum pool_layout layout);

/* The devices and counters of a ResourceSlice, without the attributes and the exact shares. */
json_t *pool_structure(const json_t *resource_slice);
bool pool_has_exact_shares(const json_t *resource_slice);
