/* Reads times and lengths of time as Kubernetes and its users write them. */
#pragma once

#include "base/text.h"

/* Go's form, such as "90s", "1.5h" or "1h30m", with "d" for days too. It is at most ten years. */
bool duration_from_text(const char *text, int64_t *seconds);

/* The seconds since 1970 of a timestamp such as "2026-01-31T12:00:00Z". It is 0 for NULL or any other text.
 */
int64_t timestamp_seconds(const char *text);
