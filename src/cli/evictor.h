/* Evicts pods through the eviction API, so that disruption budgets hold. It prints the outcome for each
 * pod. */
#pragma once

#include "cli/cluster_client.h"

struct evictor;

/* Without `force` it spares pods that no controller would replace. `retry` runs when a pod is worth another
 * try. The client must outlive it. */
int evictor_new(const struct cluster_client *client, const struct cluster_options *connection, bool force,
                void (*retry)(void *context), void *context, struct evictor **out, struct error *err);
/* Takes NULL. */
void evictor_free(struct evictor *evictor);

/* `pod` has "namespace", "name" and "uid". It does nothing if that pod has been handled, or is being
 * handled. */
void evictor_evict(struct evictor *evictor, json_t *pod);
