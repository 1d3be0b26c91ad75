/* Reads KAI's annotations, by KAI's rules. Such a pod has no GPU limit at all. */
#pragma once

#include "base/json.h"

struct kai_request {
    json_t *container; /* within the pod; NULL if the pod asks for nothing */
    json_t *limits;    /* gpucarve's spelling of its count and memory */
    char *fraction;    /* a decimal such as "0.5", or NULL */
    bool mps;
};

/* The key of an annotation with which the pod asks KAI for a GPU, or tries to. NULL if it has none. */
const char *kai_annotation(const json_t *pod);

/* `first` is the container that gets the GPU if the pod names none. The caller clears `out`, also on
 * failure. */
int kai_request_read(const json_t *pod, json_t *first, struct kai_request *out, strings *warnings,
                     struct error *err);
void kai_request_clear(struct kai_request *request);
