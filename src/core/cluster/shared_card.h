/* Finds a count that reads as several cards, and gets shares of one. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/fit/pod.h"

/* A new sentence that says so, or NULL if no card would serve the pod in that way. */
char *shared_card_warning(const struct snapshot *snapshot, const struct fit_pod *pod);
