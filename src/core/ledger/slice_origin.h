/* Reads from a node's published ResourceSlices which MIG slices gpucarve took to be its own.
 *
 * On a card that is cut on demand, the node daemon closes every offer that overlaps a slice of others, and
 * leaves open those that overlap its own. A card that is closed, or has a fixed or kept layout, shows
 * nothing. */
#pragma once

#include "base/json.h"

/* The names of the slice offers at whose placement no slice of others was known. */
strings slices_not_foreign(json_t *resource_slices);
