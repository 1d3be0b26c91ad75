/* The search of a driver root for the files and device nodes that containers need. */
#pragma once

#include "gpu/driver_root.h"

/* Fails unless all that CUDA needs of driver `version` is there. `gpudirect` has bits of `enum gpudirect`. */
int driver_files_find(const struct driver_root *root, const char *version, unsigned gpudirect,
                      struct driver_files *out, struct error *err);
/* A few stat calls: whether what was found is still there. */
bool driver_files_current(const struct driver_root *root, const struct driver_files *files);
