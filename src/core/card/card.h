/* Cards, as NVML describes them at one moment. */
#pragma once

#include "base/fields.h"

enum engine {
    ENGINE_MULTIPROCESSOR,
    ENGINE_COPY,
    ENGINE_DECODER,
    ENGINE_ENCODER,
    ENGINE_JPEG,
    ENGINE_OFA,
    ENGINE_COUNT,
};

/* A kind of slice. Placements count units of the card's memory: 8 on an H100, 4 on an A30. */
struct profile {
    char *name;              /* such as "3g.40gb" or "1g.10gb+me" */
    unsigned id;             /* NVML's id, which differs between models, and not its enum */
    unsigned compute_slices; /* the 3 of "3g" */
    unsigned max_instances;  /* as NVML reports it, which is wrong on an A30 */
    uint64_t memory_mib;     /* usable, so less than the name says */
    unsigned engines[ENGINE_COUNT];
    unsigned size;   /* in units */
    uint32_t starts; /* a bit for each unit at which it may start */
};

/* What CUDA sees as a MIG device. */
struct compute_instance {
    unsigned id;
    unsigned index; /* the 1 of nvidia-smi's "0:1" */
    unsigned compute_slices;
    char *uuid;
};

/* A GPU instance. It holds its placement even with no compute instance. */
struct slice {
    unsigned id; /* names a position, and is reused at once */
    unsigned profile_id;
    unsigned start;
    VEC(struct compute_instance) instances;
};

enum mig_mode {
    MIG_UNSUPPORTED,
    MIG_OFF,
    MIG_ON,
};

/* The length of a turn under time-slicing, in the order of nvidia-smi's numbers. */
enum interval {
    INTERVAL_DEFAULT,
    INTERVAL_SHORT,
    INTERVAL_MEDIUM,
    INTERVAL_LONG,
};

enum virtualization {
    VIRTUALIZATION_NONE,
    VIRTUALIZATION_PASSTHROUGH,
    VIRTUALIZATION_VGPU,
};

/* A card behind NVSwitches can run CUDA only after Fabric Manager has registered it. */
enum nvlink_state {
    NVLINK_READY,   /* registered, or it reports no such fabric */
    NVLINK_WAITING, /* CUDA fails with error 802 */
    NVLINK_FAILED,  /* CUDA works, without peer access */
};

/* Where a card's NVLinks lead. */
struct card_links {
    bool to_switch;
    strings peers; /* the PCI bus ids of the cards that it is joined to directly */
};

struct card {
    char *uuid;
    char *failure; /* why NVML could not describe it. Then all else may be missing, the UUID too */

    unsigned index;  /* nvidia-smi's */
    unsigned minor;  /* of /dev/nvidiaN */
    unsigned number; /* N in its name "gpu-N": the minor, unless the node daemon has a stored number for it */

    char *product;         /* "NVIDIA H100 80GB HBM3" */
    char *brand;           /* as NVIDIA's DRA driver spells it: "Nvidia", "GeForce" */
    char *architecture;    /* likewise: "Hopper", "Ada Lovelace" */
    char *addressing_mode; /* likewise, or NULL */
    unsigned compute_major, compute_minor;
    uint64_t memory_mib;   /* 0 if it cannot be reported */
    uint64_t reserved_mib; /* the part of it that the driver keeps for itself; 0 if unknown */
    enum virtualization virtualization;

    char *pci_bus_id;                         /* as sysfs spells it: "0000:65:00.0" */
    char *pcie_root;                          /* "pci0000:64", or NULL */
    int numa_node;                            /* below zero if unknown */
    bool numa_from_nvml;                      /* sysfs names no node */
    uint32_t pci_device_id, pci_subsystem_id; /* device, then vendor: 0x20B010DE */
    uint32_t pci_class;                       /* 0x0302 for a 3D controller; 0 if unknown */
    char *clique;                             /* "CLUSTER-UUID.ID" on an NVLink fabric, or NULL */
    enum nvlink_state nvlink;
    struct card_links links;

    enum mig_mode mig, mig_pending;
    bool exclusive;      /* its compute mode lets in one process */
    bool cgroup_limits;  /* the driver can limit the memory that a cgroup has of it, outside MIG mode */
    bool needs_recovery; /* the driver asks for a reset or a reboot */

    VEC(struct profile) profiles; /* old drivers list none while MIG mode is off */
    VEC(struct slice) slices;     /* by start */
};

/* All that discovery finds on a node. */
struct inventory {
    char *driver_version;   /* "580.65.06" */
    unsigned cuda_version;  /* 13000 for 13.0 */
    bool lacks_mps;         /* the driver is installed without its MPS programs */
    VEC(struct card) cards; /* by index */
};

void card_clear(struct card *card);
void inventory_clear(struct inventory *inventory);

/* For the worker's replies and for stored files. Reading tolerates missing and unknown keys. */
extern const struct field card_fields[];
extern const struct field card_links_fields[];
json_t *card_to_json(const struct card *card);
struct card card_from_json(const json_t *json);

/* Each gives NULL if there is none. */
const struct profile *card_profile(const struct card *card, unsigned id);
const struct profile *card_profile_named(const struct card *card, const char *name);
const struct slice *card_slice(const struct card *card, unsigned profile_id, unsigned start);

/* The profile that takes all of the card, or NULL. */
const struct profile *card_full_profile(const struct card *card);

/* A bit for each unit that a slice covers. */
uint32_t placement_units(const struct profile *profile, unsigned start);
/* The slice's MIG UUID if it has one compute instance that fills it, else NULL. */
const char *slice_uuid(const struct card *card, const struct slice *slice);

/* A card that only drives a screen. */
bool card_is_display(const struct card *card);
/* Whether changing its MIG mode takes a reset, as on Ampere. */
bool card_needs_reset_for_mig(const struct card *card);
