/* Visits to the driver. Each of its clients opens /dev/nvidiactl, and that it closes it again is the only
 * trace that a switch of MIG mode leaves outside NVML. Watching the node does not hold the driver. */
#pragma once

#include <stdbool.h>

struct nvidiactl_watch;

struct nvidiactl_watch *nvidiactl_watch_new(const char *driver_root);
void nvidiactl_watch_free(struct nvidiactl_watch *nvidiactl);

/* Whether a visit has ended since the last call. Those of our own children count too. */
bool nvidiactl_watch_saw_close(struct nvidiactl_watch *nvidiactl);
