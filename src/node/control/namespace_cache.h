/* The idle times that namespaces set for their pods. Only the namespaces that are asked for are read, since a
 * watch of all of them on every node would not scale. */
#pragma once

#include "node/state/env.h"

struct namespace_cache;

struct namespace_cache *namespace_cache_new(struct kube *kube);
/* Takes NULL. */
void namespace_cache_free(struct namespace_cache *cache);

struct namespace_value {
    const char
        *text; /* NULL if there is none, or the namespace has not been read. It lasts until the loop runs */
    int64_t read_ms;
};

/* Gives what was last read, and reads it again in the background if the last try is `age_ms` old. */
struct namespace_value namespace_idle_annotation(struct namespace_cache *cache, const char *name,
                                                 int64_t age_ms);
/* Forgets the namespaces that were not asked for since the last call. */
void namespace_cache_trim(struct namespace_cache *cache);
