/* Reads JSON that Kubernetes accepts and jansson does not.
 *
 * Any tenant can store a string with \u0000 in a pod. In a claim's opaque parameters, they can also store
 * half a surrogate pair, bytes that are not UTF-8, a number out of range, or thousands of nested arrays. One
 * such value must not hide the rest of its object, nor the other objects of a list. */
#pragma once

#include "base/json.h"

/* As json_parse_up_to, but a string that jansson refuses gets "?" for each \u escape and each byte past
 * ASCII, and any other value that it refuses becomes null. It still fails if the brackets and quotes do not
 * match.
 *
 * `damaged`, if not NULL, is an array. It gets each object with a "metadata" that has such a value in it. */
int json_salvage(size_t most_values, const char *data, size_t length, json_t **out, json_t *damaged,
                 struct error *err);
