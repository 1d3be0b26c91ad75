/* Raises events for a list of warnings that is worked out again in every reconcile. Only new warnings count,
 * and however many they are, they make one event. The log has them all. */
#pragma once

#include "node/state/env.h"

/* A zeroed one is empty. */
struct warning_set {
    json_t *current; /* the warnings of the last update, as keys */
};

void warning_set_update(struct warning_set *set, const struct node_env *env, const char *reason,
                        const strings *warnings);
void warning_set_clear(struct warning_set *set);
