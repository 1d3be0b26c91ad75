/* Wishes: what a pod's annotations say about all of its requests. */
#pragma once

#include "core/dra/claim.h"

#define KEY_PREFIX "gpucarve.io/"

/* The annotation of a rewritten pod that holds what it asked for. It is no wish. */
#define KEY_RECORD KEY_PREFIX "request"

struct wishes {
    json_t *given; /* the annotations that these were read from; NULL if there are none */
    uint64_t fraction_ppm;
    enum isolation isolation;
    struct text choice; /* CEL */
    char *group;
    uint64_t group_memory_mib;
};

/* Reads the annotations under gpucarve.io/, and refuses those that it does not know. `annotations` may be
 * NULL. The caller clears `out`, also on failure. */
int wishes_read(json_t *annotations, struct wishes *out, struct error *err);
void wishes_clear(struct wishes *wishes);

bool wish_is_known(const char *key);
/* The key of the wish at `index`, or NULL past the last. */
const char *wish_key(size_t index);
