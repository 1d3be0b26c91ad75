/* Watches /dev/nvidiactl with inotify. Every client of the driver opens that node, and its closing is the
 * only sign outside NVML that someone may have switched a MIG mode. Watching it does not keep the driver
 * loaded. */
#pragma once

#include <stdbool.h>

struct nvidiactl_watch;

struct nvidiactl_watch *nvidiactl_watch_new(const char *driver_root);
void nvidiactl_watch_free(struct nvidiactl_watch *nvidiactl);

/* Whether any process has closed the node since the last call. Our own children count too. */
bool nvidiactl_watch_saw_close(struct nvidiactl_watch *nvidiactl);
