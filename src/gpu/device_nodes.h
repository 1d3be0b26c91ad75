/* The device nodes of a driver root, and the kernel modules behind them. */
#pragma once

#include "gpu/driver_root.h"

/* Fills in the members of `files` that are about device nodes. It fails if nvidia-uvm is not loaded. */
int device_nodes_find(const struct driver_root *root, struct driver_files *files, struct error *err);
/* The paths that change when a module which is loaded later makes its nodes. */
strings device_nodes_sources(const struct driver_root *root, unsigned gpudirect);
/* The text of /proc/devices. Majors are handed out anew whenever the modules are loaded. */
struct text device_majors(const char *root);

/* Loads nvidia-uvm with the root's own modprobe or nvidia-modprobe, if it is missing and we are root. It
 * blocks while they run. A failure is not reported here: device_nodes_find reports the missing module. */
void load_uvm_if_missing(const char *root);
