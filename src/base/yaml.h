/* YAML as people type it, read into a tree that remembers lines. JSON is YAML too. */
#pragma once

#include "base/json.h"

#define YAML_BYTES_MAX ((size_t)4 << 20)
#define YAML_DEPTH_MAX 64
#define YAML_NODES_MAX 100000 /* with aliases expanded */

enum yaml_kind {
    YAML_NULL,
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAP,
};

/* Aliases and merge keys are already expanded, and a map's keys are unique. */
struct yaml {
    enum yaml_kind kind;
    unsigned line;             /* from 1; of its key, in a map */
    char *key;                 /* in a map */
    char *text;                /* of a scalar */
    bool quoted;               /* a scalar that was written as a string */
    unsigned block_line;       /* where the text of a "|" block starts; else 0 */
    VEC(struct yaml) children; /* of a list or map, in the file's order */
};

/* Reads the one document in `data` that is not empty; with none, the result is YAML_NULL. Errors start with
 * "`name`:LINE: ". Nesting and alias expansion are limited. */
int yaml_read(const char *name, const char *data, size_t length, struct yaml *out, struct error *err);
/* The same for a file inside a scalar, as in a ConfigMap. Lines are those of the outer file. */
int yaml_read_embedded(const char *name, const struct yaml *scalar, struct yaml *out, struct error *err);
void yaml_clear(struct yaml *node);

/* NULL if `map` is NULL, is not a map, or lacks the key. */
const struct yaml *yaml_get(const struct yaml *map, const char *key);
/* A scalar that is not quoted becomes a boolean or a number if JSON spells it so. NULL gives JSON's null. */
json_t *yaml_to_json(const struct yaml *node);
