/* A container runtime's settings, picked out of its TOML files. This is no parser: it reads the plain forms
 * that such files have, and passes over the rest. */
#pragma once

#include "base/json.h"

/* Adds each `key = value` to `settings`, an object, in place of any earlier one. The name is the table's and
 * the key joined by a dot, without quotes; the value is an array of the strings or words after the sign. */
void settings_scan(json_t *settings, const char *toml);

/* The values of the last setting whose name is `name`, or ends in a dot and `name`. NULL if there is none. */
json_t *settings_values(json_t *settings, const char *name);
/* The first of those, or NULL. */
const char *settings_value(json_t *settings, const char *name);
