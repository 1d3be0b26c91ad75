/* Kubernetes label selectors, as in a webhook's namespaceSelector. NULL stands for one that selects all. */
#pragma once

#include "base/json.h"

/* Reads a selector in JSON, into the form in which the API server stores it. `*out` is NULL if it is
 * empty. */
int label_selector_parse(const char *text, json_t **out, struct error *err);
bool label_selector_matches(const json_t *selector, const json_t *labels);

/* The selector to write in place of `live`: `wanted`, with the NotIn and DoesNotExist terms that others have
 * added to `live`. AKS adds such terms, and adds them again if they are removed. `applied` is what was wanted
 * at the last write, and tells our own old terms from theirs. */
json_t *label_selector_merge(const json_t *wanted, const json_t *applied, const json_t *live);
