/* Keeps objects of one collection as they should be: it makes them, and puts them back if they are deleted or
 * edited. It writes nothing while they are in order, even if the API server stores other than it was sent. */
#pragma once

#include "kube/informer.h"

struct object_sync;

/* `collection` is its path. `only` is the one name that will be kept there, or NULL to watch all. `changed`,
 * which may be NULL, runs after the first list and after every change. */
struct object_sync *object_sync_new(struct event_base *loop, struct kube *kube, const char *collection,
                                    const char *only, void (*changed)(void *context), void *context);
/* For when the loop has stopped. Takes NULL. */
void object_sync_free(struct object_sync *sync);

/* Takes over an array of the objects to keep. Of their metadata, only the name and any
 * ownerReferences count. One that has a resourceVersion is written only over that very version. */
void object_sync_want(struct object_sync *sync, json_t *objects);
/* Whether objects are wanted, and all of them are in order. */
bool object_sync_settled(const struct object_sync *sync);

/* As informer_objects. */
json_t *object_sync_objects(const struct object_sync *sync);
