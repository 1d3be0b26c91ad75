/* The node's cgroups of version 2, by which driver 615 limits a card's memory. A cgroup is named by its path
 * as /proc/PID/cgroup has it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* The directory of the root cgroup, or NULL on a node with cgroup v1. */
char *cgroup_mount(const char *driver_root);
/* The text of /proc/PID/cgroup, with a line for each hierarchy. NULL if the process is gone. */
char *cgroups_of_process(unsigned pid);
/* The cgroup of version 2 in such a text. NULL if there is none, or it is the root or out of sight. */
char *cgroup_in_text(const char *cgroups);
/* Whether `cgroup` is an absolute path that leads below the root. */
bool cgroup_is_valid(const char *cgroup);

/* Returns 1 if the kernel's dmem controller counts NVIDIA's memory, after enabling it for every ancestor of
 * `cgroup`. Returns 0 if the driver counts by itself. */
int cgroup_enable_dmem(const char *mount, const char *cgroup, struct error *err);
