/* Globs on a card's model, such as "*A100*, T4": one rule for policies and for pods.
 *
 * A comma separates choices. "*" stands for any text and "?" for one character. A choice with a "*" must
 * match the whole name, and one without must match whole words of it, so that "A100" does not match an A1000.
 * Letter case does not matter, and a hyphen equals a space, since node labels put the one for the other.
 *
 * A choice that starts with "!" excludes, whatever the others say. With only such choices, all else
 * matches. */
#pragma once

#include <stdbool.h>

/* A regular expression, to be matched in any letter case, that means the same to POSIX (extended) and to RE2.
 * NULL if `globs` holds no choice but those that exclude. */
char *product_pattern(const char *globs);
/* The same for the choices that exclude. */
char *product_exclusion_pattern(const char *globs);

/* What follows the "!" of a choice that excludes, or NULL for any other. */
const char *choice_excludes(const char *choice);

/* False if `product` is NULL, or if `globs` holds no choice. */
bool product_matches(const char *globs, const char *product);
