/* Reads Kubernetes objects from a file as people save them: JSON or YAML, with several documents or a List.
 */
#pragma once

#include "base/json.h"

/* The text of a file, less any byte order mark. `path` may be "-" for standard input. */
int object_file_read(const char *path, struct text *out, struct error *err);
/* Adds the objects to an array. Amounts, labels and annotations become strings, as the API server has them.
 */
int object_file_parse(const char *path, const struct text *file, json_t *objects, struct error *err);
