/* One card, as its thread in the worker sees it. These functions call NVML, and so may hang. */
#pragma once

#include "core/card/card.h"
#include "core/card/utilization.h"
#include "gpu/nvml.h"

/* A slice's performance counters, as device_measure_since_last found them. */
struct slice_sample {
    unsigned slice_id;
    nvml_gpm_sample sample;
};

struct device {
    const char *root;
    nvml_device handle;   /* NULL: fetch it, and all that is known of the card, again */
    struct card card;     /* what cannot change is read once, and the rest by device_describe */
    bool watched;         /* for Xids */
    int64_t links_due_ms; /* when to look again for links, while none has been seen up */

    /* The last call of device_measure_since_last. */
    int64_t measured_ms;
    unsigned long long measured_unix_us;
    VEC(struct slice_sample) samples;
};

/* describe.c */

/* Reads enough to act on the card: its handle, identity, MIG mode and profiles. */
int device_identify(struct device *device, struct error *err);
/* Reads all of it. */
int device_describe(struct device *device, struct error *err);

/* topology.c: a call that fails leaves its part unknown, since the card works without it. */

/* Reads a described card's NVLinks, unless they are known or were looked for lately. */
void device_read_links(struct device *device);
/* Below zero unless NVML names exactly one. */
int device_nearest_numa_node(const struct device *device);
/* As sysfs spells it. */
char *pci_bus_id(const nvml_pci_info *pci);

/* profiles.c */

int device_read_profiles(struct device *device, struct error *err);
/* The name that nvidia-smi gives the profile that NVML lists under `kind`, one of its enum. */
char *profile_name(unsigned kind, const nvml_profile *info, uint64_t card_mib);

/* slices.c: each needs an identified device. */

int device_read_slices(struct device *device, struct error *err);
int device_create_slice(struct device *device, unsigned profile_id, unsigned start, struct error *err);
int device_destroy_slice(struct device *device, unsigned profile_id, unsigned start, struct error *err);

/* modes.c: likewise. */

int device_set_mig_mode(struct device *device, enum mig_mode mode, struct error *err);
int device_set_exclusive(struct device *device, bool exclusive, struct error *err);

/* measure.c: it needs a described device. */

/* What the card or the driver cannot tell is left unknown. */
int device_measure(const struct device *device, struct utilization *out, struct error *err);
/* The same, but each percentage is above 0 if there was any work at all since the last call, and unknown if
 * that cannot be told. A process that has worked and ended is listed with no memory. */
int device_measure_since_last(struct device *device, struct utilization *out, struct error *err);

/* memory_limits.c */

/* Sets `cgroup_limits` of an identified card. */
void device_probe_cgroup_limits(struct device *device);
/* `cgroup` is a path as /proc/PID/cgroup has it. */
int device_limit_cgroup(const struct device *device, const char *cgroup, uint64_t mib, struct error *err);
