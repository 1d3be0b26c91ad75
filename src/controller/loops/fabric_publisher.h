/* Keeps the ResourceSlices of the fabric's cards. */
#pragma once

#include "controller/runtime/api_writer.h"
#include "core/fabric/resource_slices.h"

struct fabric_publisher;

/* `owners` are their ownerReferences, or NULL. `wake` is set on any change. */
struct fabric_publisher *fabric_publisher_new(struct kube *kube, struct writer *writer, struct timer *wake,
                                              json_t *owners);
/* Takes NULL. */
void fabric_publisher_free(struct fabric_publisher *publisher);

/* Whether the cluster is known to take them, and in which layout. Asks it when that is due, so it is to be
 * called in every round. Without binding conditions a pod would bind to a node that lacks its card, so then
 * this withdraws what there is. */
bool fabric_publisher_ready(struct fabric_publisher *publisher, enum pool_layout *layout);
/* Publishes these, and withdraws all others. Returns whether the cluster had these already. */
bool fabric_publish(struct fabric_publisher *publisher, const struct fabric_listing *listings, size_t count);
