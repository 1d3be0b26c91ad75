/* What a container needs from the driver's installation, whichever card it gets. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#if defined(__x86_64__)
#define MULTIARCH "x86_64-linux-gnu"
#elif defined(__aarch64__)
#define MULTIARCH "aarch64-linux-gnu"
#else
#error "NVIDIA's driver is made for x86-64 and arm64"
#endif

/* Where a container finds the libraries, whatever its distribution. CUDA's images have it on their path. */
#define CONTAINER_LIBRARY_DIR "/usr/local/nvidia/lib64"
/* Of /dev/nvidiaN, /dev/nvidiactl and /dev/nvidia-modeset. */
#define NVIDIA_MAJOR 195

/* Devices that containers get only if the admin asks, as bits. */
enum gpudirect {
    GPUDIRECT_GDRCOPY = 1 << 0,
    GPUDIRECT_STORAGE = 1 << 1,
    GPUDIRECT_RDMA = 1 << 2,
};

/* Reads a list of "gdrcopy", "storage" and "rdma". */
int gpudirect_parse(const strings *words, unsigned *out, struct error *err);

enum mount_mode {
    MOUNT_READ_ONLY,
    MOUNT_WRITABLE,
    MOUNT_SOCKET, /* not read-only, which would keep a nested runtime such as enroot from mounting it again */
};

struct mount {
    char *host_path;
    char *container_path;
    enum mount_mode mode;
};

struct device_node {
    char *path;      /* in the container */
    char *host_path; /* NULL if the host lacks it: a runtime that is root needs only the numbers */
    unsigned major, minor;
};

typedef VEC(struct device_node) device_nodes;

/* A node of /dev/dri, for graphics. */
struct drm_node {
    char *pci_bus_id; /* of its card */
    struct device_node node;
};

struct driver_files {
    char *version;
    unsigned gpudirect;        /* what was asked for */
    VEC(struct mount) mounts;  /* libraries, programs, vendor files, firmware and sockets */
    device_nodes common_nodes; /* the control nodes, and those of GPUDirect */
    VEC(struct drm_node) drm_nodes;
    unsigned capability_major; /* of /dev/nvidia-caps; 0 if there is none */
    char *host_dev;            /* the host's directory of NVIDIA's device nodes */
    strings host_nodes;        /* what is in it, such as "nvidia0" and "nvidia-caps/nvidia-cap12" */

    /* For driver_files_current: where all this was found, and the state of those places then. */
    strings sources;
    char *fingerprint;
};

void driver_files_clear(struct driver_files *files);

/* The node /dev/`name`. The caller clears it. */
struct device_node driver_files_node(const struct driver_files *files, const char *name, unsigned major,
                                     unsigned minor);
void device_node_clear(struct device_node *node);
