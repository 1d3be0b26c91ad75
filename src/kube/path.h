/* Paths of the API. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* A query parameter of our own. The API server then answers with only the metadata of each object. */
#define METADATA_ONLY_KEY "metadataOnly"
#define METADATA_ONLY METADATA_ONLY_KEY "=1"

/* A path and query. The format knows only %s, and escapes each value, so that a name stays a name. */
char *kube_path(const char *format, ...) PRINTF(1, 2);

/* A copy of `path` with one more query parameter. */
char *path_with(const char *path, const char *key, const char *value);
/* Removes a query parameter from `path`, and gives its value; or `fallback` if the path has none. */
unsigned path_take_number(char *path, const char *key, unsigned fallback);
/* Refuses a path in which a name is empty, "." or "..": it would address a whole collection, or another.
 * The code is 400, so that no caller tries again. */
int path_check(const char *path, struct error *err);
