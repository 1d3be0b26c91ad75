/* Translates the annotations with which HAMi's and Volcano's pods choose their cards, by those tools' rules.
 * They refine a request, and never make one. */
#pragma once

#include "base/json.h"

struct translation {
    json_t *annotations;   /* gets the keys that request_annotations_read and peer_annotations_read know */
    const char *mps_key;   /* the annotation that asks for a software share, or NULL */
    const char *placement; /* the value for KEY_PLACEMENT, or NULL */
};

/* `volcano` says that the pod asks with Volcano's limits. */
int hami_annotations_translate(const json_t *annotations, bool volcano, struct translation *out,
                               strings *warnings, struct error *err);

/* Adds a key to the translation, unless the pod has it with another value. `source` is the peer's key. */
int translation_set(struct translation *out, const char *key, const char *value, const char *source,
                    struct error *err);
