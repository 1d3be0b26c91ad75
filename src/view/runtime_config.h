/* Reads a container runtime's settings from its TOML files, if they use only the plainest forms: table
 * headers, and keys whose value is a word, a one-line string without escapes, or a list of those. It refuses
 * a file with anything else, so that doctor says that it cannot tell and never guesses.
 *
 * Debian has no TOML parser for C, and doctor may run in a pod that cannot call the runtime's own. */
#pragma once

#include "base/json.h"

/* Adds each `key = value` to `settings`, an object, in place of any earlier one. The name is the table's and
 * the key joined by a dot, without quotes. The value is an array of strings. The error names the first line
 * that is not plain. */
int settings_scan(json_t *settings, const char *toml, struct error *err);

/* The values of the last setting whose name is `name`, or ends in a dot and `name`. NULL if there is none. */
json_t *settings_values(json_t *settings, const char *name);
/* The first of those, or NULL. */
const char *settings_value(json_t *settings, const char *name);
