/* The annotations under gpucarve.io/ with which a pod refines all of its requests. */
#pragma once

#include "base/json.h"
#include "core/request/request.h"

/* The annotation of a rewritten pod that holds what it asked for. The webhook writes it, and not the user. */
#define KEY_REQUEST KEY_PREFIX "request"

#define KEY_PLACEMENT KEY_PREFIX "placement"
/* Also on a namespace. It is read from the stored pod, since it may be set while the pod runs. */
#define KEY_MOVABLE KEY_PREFIX "movable"
/* Likewise. */
#define KEY_EVICT_WHEN_IDLE KEY_PREFIX "evict-when-idle"

enum placement_mode {
    PLACEMENT_OFF, /* the scheduler chooses. In a pod's annotations: the pod does not say */
    PLACEMENT_PACK,
    PLACEMENT_SPREAD,
};

/* By enum placement_mode, and NULL-terminated. */
extern const char *const placement_words[];
/* PLACEMENT_OFF for any other text, and for NULL. */
enum placement_mode placement_of_word(const char *word);

struct request_annotations {
    json_t *given; /* the annotations that these were read from; NULL if there are none */
    uint64_t fraction_ppm;
    enum isolation isolation;
    struct text choice; /* CEL */
    char *group;
    uint64_t group_memory_mib;
    unsigned same;                 /* as in struct request */
    enum placement_mode placement; /* it changes no claim, so it is not in `given` */
};

/* Reads the annotations under gpucarve.io/, and refuses those that it does not know. `annotations` may be
 * NULL. The caller clears `out`, also on failure. */
int request_annotations_read(json_t *raw_annotations, struct request_annotations *out, struct error *err);
void request_annotations_clear(struct request_annotations *annotations);

bool annotation_is_known(const char *key);
/* The key of the known annotation at `index`, or NULL past the last. */
const char *annotation_key(size_t index);
