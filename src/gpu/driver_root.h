/* Finding things in a driver root: "/", the GPU Operator's /run/nvidia/driver, or GKE's. */
#pragma once

#include "base/error.h"
#include "core/card/card.h"
#include "core/card/driver_files.h"
#include "gpu/root_path.h"

struct driver_root {
    const char *path;      /* as this process sees it */
    const char *host_path; /* as the host does */
};

/* Each gives a path as this process sees it, with links followed inside the root, or NULL. */
char *driver_root_nvml(const char *root);
char *driver_root_program(const char *root, const char *name);

bool driver_root_has_mps(const char *root);
/* Fails, and says why, under Windows Subsystem for Linux. */
int driver_root_refuse_wsl(const char *root, struct error *err);

/* The directories that may hold the driver's libraries, as this process sees them. */
strings driver_root_library_dirs(const char *root);

/* Whether the kernel module is loaded. If it is not, starting NVML as root would load it. */
bool driver_root_loaded(const char *root);
/* Text that changes when the driver is replaced or reloaded, or a card comes or goes. It takes a few system
 * calls, and neither loads NVML nor wakes a card. */
char *driver_root_fingerprint(const char *root);
/* The same for slices and their compute instances. A change of MIG mode alone does not change it. */
char *driver_root_slices_fingerprint(const char *root);
/* Whether a slices fingerprint includes every MIG-capable card of the inventory, and all of its slices. */
bool slices_fingerprint_covers(const char *fingerprint, const struct inventory *inventory);
