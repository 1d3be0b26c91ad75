/* Follows the ClusterRole that owns the objects which the controller creates for itself. Helm deletes that
 * role on uninstall, and Kubernetes' garbage collector then deletes those objects. */
#pragma once

#include "kube/client.h"

struct owner;

/* `name` is NULL if objects are to have no owner. `changed` runs after each read of the role. */
struct owner *owner_new(struct event_base *loop, struct kube *kube, const char *name,
                        void (*changed)(void *context), void *context);
/* For when the event loop has stopped. Takes NULL. */
void owner_free(struct owner *owner);

/* Whether there should be an owner, and it is not known to exist. Nothing may be created then: gpucarve is
 * probably being uninstalled, and a webhook configuration that came back would block pods. */
bool owner_is_missing(const struct owner *owner);
/* The value for ownerReferences, or NULL. */
json_t *owner_references(const struct owner *owner);
