/* AdmissionReview v1: parses the API server's request, and builds the response. */
#pragma once

#include "base/json.h"

struct review {
    json_t *json; /* which the rest points into */
    const char *uid, *namespace;
    json_t *object;
    json_t *old_object; /* NULL unless it is an update */
    bool dry_run;
};

/* The caller clears `out`, also on failure. */
int review_parse(const char *data, size_t length, struct review *out, struct error *err);
void review_clear(struct review *review);

/* Admits the object as `admitted`, with a patch if the two differ. kubectl prints the warnings. */
json_t *review_allow(const struct review *review, json_t *admitted, const strings *warnings);
json_t *review_refuse(const char *uid, const char *message);
