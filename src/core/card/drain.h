/* The two Node annotations through which an admin drains cards and the node daemon answers. */
#pragma once

#include "core/card/card.h"

/* "all", or cards by name, index or UUID with commas between them. The admin sets it. */
#define DRAIN_ANNOTATION "gpucarve.io/drain"
/* The node daemon's answer: "waiting: ", "drained: " or "invalid: ", and then the value that it has acted
 * on. */
#define DRAIN_STATE_ANNOTATION "gpucarve.io/drain-state"

/* Whether one word of the annotation means this card. */
bool drain_names(const char *word, const struct card *card);
/* `value` may be NULL. */
bool drain_covers(const char *value, const struct card *card);
