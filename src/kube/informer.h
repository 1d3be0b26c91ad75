/* A local copy of a collection, kept by list and watch through outages and expired watches. */
#pragma once

#include "kube/client.h"

struct informer;

struct informer_handlers {
    /* Gives a new reference to the part of an object that is worth its memory; the name and namespace must
     * stay. The object is only lent. May be NULL. */
    json_t *(*keep)(json_t *object);
    /* After the first list, and after every change. It must not free the informer. */
    void (*changed)(void *context);
    void *context;
};

/* `path` may have selectors in its query. */
struct informer *informer_new(struct kube *kube, const char *path, const struct informer_handlers *handlers);
/* Takes NULL. */
void informer_free(struct informer *informer);

/* The objects by "NAMESPACE/NAME", or by "NAME" if they have no namespace. NULL until the first list. */
json_t *informer_objects(const struct informer *informer);
/* For how long the copy has been cut off from the API server, or has had no first list. 0 while it follows.
 * `changed` does not run when this changes. Even at 0, the copy may be a moment behind. */
int64_t informer_stale_ms(const struct informer *informer);
