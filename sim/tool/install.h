/* What the driver's packages put on disk: libraries, programs and firmware. */
#pragma once

#include "driver/state.h"

enum layout_kind {
    LAYOUT_DEBIAN,
    LAYOUT_LIB64,
    LAYOUT_GKE,
    LAYOUT_TALOS,
    LAYOUT_TALOS_1_13,
    LAYOUT_BOTTLEROCKET,
    LAYOUT_WSL,
    LAYOUT_COUNT,
};

extern const char *const layout_names[LAYOUT_COUNT];

/* Installs `files_version`. The store must exist. */
void install_driver(int root, const struct state *state);
/* What WSL 2 has in place of a driver. No card can be used through it. */
void install_wsl(int root, const struct state *state);
/* Removes the files that carry `version` in their names. */
void uninstall_driver(int root, const struct state *state, const char *version);
