/* The directories in which a driver root's own dynamic loader looks for libraries. */
#pragma once

#include "base/text.h"

/* Those of its ld.so.cache that hold NVML or CUDA, and then all that its ld.so.conf names. The paths are
 * relative to the root, and need not exist. */
strings loader_dirs(const char *root);
