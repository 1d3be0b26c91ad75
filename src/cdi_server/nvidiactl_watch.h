/* Visits to the driver. Each of its clients opens /dev/nvidiactl, and that it closes it again is the only
 * trace that a switch of MIG mode leaves outside NVML. Watching the node does not hold the driver. */
#pragma once

#include <stdbool.h>

struct visits;

struct visits *visits_new(const char *driver_root);
void visits_free(struct visits *visits);

/* Whether a visit has ended since the last call. Those of our own children count too. */
bool visits_take(struct visits *visits);
