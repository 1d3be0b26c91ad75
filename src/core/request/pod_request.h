/* The record: what each container of a pod asked for, and which claim serves it. A rewritten pod carries it
 * in the annotation KEY_RECORD, in the form that docs/requests.md describes. */
#pragma once

#include "core/request/container_request.h"

/* Far above any real pod. It bounds the work that one pod can cause. */
#define RECORD_MOST_ASKERS 64

struct asker {
    char *container;
    char *claim;    /* its name in the pod's resourceClaims */
    json_t *limits; /* as they were written */
    struct demand demand;
};

struct record {
    struct wishes wishes;
    VEC(struct asker) askers; /* a claim is made for the first one that names it */
};

/* The pod's annotation, or NULL. */
const char *record_text(const json_t *pod);
/* The caller clears `out`, also on failure. */
int record_parse(const char *text, struct record *out, struct error *err);
char *record_print(const struct record *record);
void record_clear(struct record *record);
void asker_clear(struct asker *asker);

/* Each gives NULL if there is none. */
const struct asker *record_container(const struct record *record, const char *container);
const struct asker *record_owner(const struct record *record, const char *claim);

/* What all the pod's claims ask for. The elements are borrowed, so the caller frees only the array. */
requests record_requests(const struct record *record);
