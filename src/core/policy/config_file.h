/* A configuration file: its YAML tree, checked against a table of the keys that it may have. */
#pragma once

#include "base/yaml.h"

struct config_file {
    const char *name;
    struct yaml root; /* a map, or YAML_NULL */
    strings warnings;
};

/* Reads a file, or the file inside it if it is a ConfigMap: that of `key`, or with NULL its only one, or else
 * "default". `name` must outlive the result. */
int config_open(const char *name, const char *key, const char *data, size_t length, struct config_file *out,
                struct error *err);
void config_clear(struct config_file *file);

/* "policy.yaml:7". */
char *config_where(const struct config_file *file, const struct yaml *node);
/* Sets an error that starts with where `node` is, and evaluates to -1. */
#define config_fail(file, node, err, ...)                                                                    \
    (error_format((err), 0, __VA_ARGS__), error_wrap((err), "%s:%u", (file)->name, (node)->line))

enum value_type {
    VALUE_TEXT,
    VALUE_BOOL,
    VALUE_NUMBER, /* whole, from 0 */
    VALUE_MAP,
    VALUE_MAPS,  /* a list of maps */
    VALUE_NAMED, /* a map from any names to lists of maps */
    VALUE_OTHER, /* the reader checks it; only if it is a map must it hold `keys` */
};

/* One row of a table of keys. */
struct key {
    const char *name; /* NULL ends the table */
    enum value_type type;
    bool required;
    bool may_be_empty; /* "key:" with nothing after it is as good as no key */
    bool any_case;     /* the name matches in any letter case */
    const struct key *keys;
    const char *const *choices; /* of text, NULL-terminated */
    /* For a key that has no effect here: why not, which is a warning unless it has its `usual` value. */
    const char *no_effect, *usual;
};

/* Refuses any key that is unknown, misplaced or missing, or has a value of the wrong type, and says how to
 * fix it. Afterwards the keys are spelled as in the table, and the empty ones are gone. */
int config_check(struct config_file *file, const struct key *keys, struct error *err);

/* The value at `key` of a map that has been checked. Each takes NULL for the map. */
const char *config_text(const struct yaml *map, const char *key);
bool config_bool(const struct yaml *map, const char *key, bool fallback);
unsigned config_number(const struct yaml *map, const char *key);
/* Its position among `choices`; 0 if it is absent. */
unsigned config_choice(const struct yaml *map, const char *key, const char *const *choices);

/* Whether `node` is a boolean, in any of YAML's spellings. */
bool config_parse_bool(const struct yaml *node, bool *out);
/* Whether `node` is a whole number from 0, quoted or not. Some tools write 4 as 4.0. */
bool config_parse_number(const struct yaml *node, unsigned *out);
/* For a message: the text of a scalar, else "[...]", "{...}" or "". */
const char *config_show(const struct yaml *node);

struct config_items {
    const struct yaml *items;
    size_t count;
};

/* For VEC_FOREACH: the children of a list, nothing for NULL, and else the node itself. */
struct config_items config_one_or_many(const struct yaml *node);
