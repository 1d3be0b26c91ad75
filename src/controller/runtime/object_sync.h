/* Keeps objects of one kind as they should be: it creates them, and restores them if they are deleted or
 * edited. It writes nothing while they are in sync, even if the API server stores something other than it was
 * sent. Unlike a loop, it runs on every replica. */
#pragma once

#include "controller/runtime/runtime.h"

struct object_sync;

/* `namespace` is NULL for a kind that has none. The cache must keep the kind's objects whole. */
struct object_sync *object_sync_new(struct runtime *runtime, enum api_kind kind, const char *namespace);
/* For when the event loop has stopped. Takes NULL. */
void object_sync_free(struct object_sync *sync);

/* Takes over an array of the objects to keep. Call it again whenever the cache of the kind changes. Their
 * metadata and annotations are laid over those that are stored. One that has a resourceVersion is written
 * only over that very version. */
void object_sync_want(struct object_sync *sync, json_t *objects);
/* Whether objects are wanted, and each of them has been in sync at some time. It need not be now: during an
 * upgrade, replicas of two versions overwrite each other. */
bool object_sync_has_synced(const struct object_sync *sync);
