/* One card, as its thread in the worker sees it. These functions call NVML, and so may hang. */
#pragma once

#include "core/card/card.h"
#include "core/card/utilization.h"
#include "gpu/nvml.h"

struct device {
    const char *root;
    nvml_device handle;   /* NULL: fetch it, and all that is known of the card, again */
    struct card card;     /* what cannot change is read once, and the rest by device_describe */
    bool watched;         /* for Xids */
    int64_t links_due_ms; /* when to look again for links, while none has been seen up */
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
