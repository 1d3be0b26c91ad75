/* Produces the output of `gpucarve top`, as text or as JSON. docs/usage.md describes both.
 *
 * Its input is each node daemon's page /usage, in which a figure that is not known is null:
 *
 *   {"version", "cards": [{"usedMiB", "percent"}], "devices": [{"cards", "percent", "pods": [POD]}]}
 *
 * A device is a card or a slice that has pods, and its "cards" is the part of a card that it is. A POD has
 * "namespace", "name", "grantedMiB", "usedMiB" and "percent". In its "ownMiB" and "cards", a piece that
 * several pods hold together is divided between them. */
#pragma once

#include "base/json.h"

#define USAGE_PAGE_VERSION 1

/* What a row stands for. */
enum top_level {
    TOP_PODS,
    TOP_NAMESPACES,
    TOP_NODES,
    TOP_LEVEL_COUNT,
};

/* "pods", "namespaces" and "nodes". */
extern const char *const top_level_words[TOP_LEVEL_COUNT];

/* `answers` has a member for each node: its page, or a string that says why there is none. With a
 * `namespace`, only its pods are counted. */
json_t *top_to_json(json_t *answers, enum top_level level, const char *namespace);

/* Draws what top_to_json gave for that level. `width` wraps the notes, and is 0 if there is no limit. */
char *top_draw(const json_t *top, enum top_level level, bool colour, size_t width);
