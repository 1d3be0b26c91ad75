/* Fetches the cluster's ResourceSlices by way of their outlines; see core/cluster/slice_outline.h. */
#pragma once

#include "kube/list_many.h"

/* The list of the outlines. */
struct kube_listing outline_listing(void);

/* Replaces each outline by its trimmed ResourceSlice, and runs the loop for those that it has to read.
 * Returns false if the caller should list them all in full instead: too many have to be read, or one cannot
 * be. */
bool outlines_complete(struct kube *kube, json_t *outlines);
