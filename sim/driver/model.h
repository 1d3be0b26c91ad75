/* The models of card that can be simulated, and their MIG geometry. */
#pragma once

#include "driver/util.h"
#include "nvml/abi.h"

struct profile {
    const char *name;
    unsigned index; /* NVML's enum, which only the profile-info calls take */
    unsigned id;    /* what every other call takes */
    unsigned compute_slices, memory_mib, multiprocessors;
    unsigned copy_engines, decoders, encoders, jpeg, ofa;
    unsigned max_instances;
    unsigned size, placements; /* it can start at the first `placements` multiples of `size` */
};

struct model {
    const char *key, *name;
    const char *estimated; /* the figures for which no public reading was found, or NULL */
    unsigned pci_device, memory_mib, multiprocessors;
    unsigned reserved_mib; /* the part of memory_mib that the driver keeps for itself */
    int major, minor;      /* compute capability */
    nvmlDeviceArchitecture_t architecture;
    nvmlBrandType_t brand;
    bool vga;           /* has the PCI class of a display controller */
    bool shares_memory; /* with the CPU: NVML cannot report it */
    bool nvswitch;      /* reports a fabric state */
    bool sxm;           /* comes on a board that joins it to the others through NVSwitches */
    unsigned nvlinks;
    unsigned units, compute_slices; /* of the MIG grid */
    const struct profile *profiles; /* ends with a NULL name; NULL without MIG */
};

/* Ends with a NULL key. */
extern const struct model models[];

#define FOR_EACH_PROFILE(profile, model)                                                                     \
    for (const struct profile *(profile) = (model)->profiles; (profile) && (profile)->name; (profile)++)
