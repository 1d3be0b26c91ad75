/* Formats sizes, lists and paragraphs for people to read. */
#pragma once

#include "base/text.h"

#define PLURAL(count) ((count) == 1 ? "" : "s")

/* A copy that is safe for any terminal, and as wide as it is long: all but printable ASCII becomes "?". */
char *printable(const char *text);

/* "40Gi", "5.5Gi" or "512Mi". It rounds down, so a request for that much fits. */
char *format_memory(uint64_t mib);

/* "a", "a and b", "a, b and c"; past `most`, "a, b, c and 5 more". */
char *format_list(const strings *list, size_t most);

/* Adds `prose` in lines of at most `width` columns (0: any), each after `indent` spaces but the first. */
void text_add_wrapped(struct text *text, const char *prose, size_t indent, size_t width);
