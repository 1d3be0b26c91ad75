/* The names in a container's limits, and the amounts beside them. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "core/api/names.h"
#include "core/card/size.h"

/* Matches the names under nvidia.com/ that belong to others: network devices, cards that are passed through
 * to virtual machines, and HAMi's priority. It means the same to POSIX (extended) and to RE2. */
#define FOREIGN_RESOURCE_PATTERN                                                                             \
    "^nvidia[.]com/(priority$|[A-Z][A-Z0-9]*_|.*(rdma|sriov|hostdev|switchdev|mlnx|infiniband|nvswitch)|"    \
    "(.*[-_.])?(pgpu|vgpu|roce|ib|nics?|vfs?|sfs?|dpu|bf|cx|mlx|rail)[0-9]*([-_.]|$))"

/* HAMi's spellings of a size. */
#define RESOURCE_GPUMEM RESOURCE_PREFIX "gpumem"
#define RESOURCE_GPUMEM_PERCENTAGE RESOURCE_PREFIX "gpumem-percentage"
#define RESOURCE_GPUCORES RESOURCE_PREFIX "gpucores"

/* No card has this many MiB. Someone who wrote "1M" or more meant bytes. */
#define IMPLAUSIBLE_MIB 1000000

enum resource_kind {
    RESOURCE_FOREIGN,      /* not gpucarve's to serve */
    RESOURCE_CARDS,        /* nvidia.com/gpu, or a name from a policy */
    RESOURCE_SLICES,       /* nvidia.com/mig-3g.40gb */
    RESOURCE_SHARES,       /* nvidia.com/gpu.shared */
    RESOURCE_SIZED_PIECES, /* nvidia.com/gpu-10gb */
    RESOURCE_SIZE,         /* nvidia.com/gpu_memory */
};

struct size_spelling {
    const char *name; /* NULL ends the table */
    enum measure measure;
    /* Gives the amount in the measure's unit. */
    int (*parse)(const char *text, uint64_t *out, struct error *err);
};

extern const struct size_spelling size_spellings[];

/* Whether it is a name under nvidia.com/ that Kubernetes allows. */
bool resource_name_is_valid(const char *name);
enum resource_kind resource_kind(const char *name);
/* NULL unless the name is of the kind RESOURCE_SIZE. */
const struct size_spelling *resource_size_spelling(const char *name);
/* The memory in a name of the kind RESOURCE_SIZED_PIECES; 0 for any other. */
uint64_t resource_piece_mib(const char *name);
/* The memory in a name of the kind RESOURCE_SLICES, or 0 if it gives none. */
uint64_t resource_slice_mib(const char *name);
/* The known name of which this unknown one is likely a typo, or NULL. */
const char *resource_likely_meant(const char *name);

bool amount_is_zero(const char *text);
bool amounts_equal(const char *a, const char *b);
int amount_of_pieces(const char *text, unsigned *out, struct error *err);
/* A quantity of bytes, as MiB rounded up. */
int amount_of_memory(const char *text, uint64_t *out, struct error *err);
/* "1/4" or "0.25", as millionths rounded down. */
int amount_of_fraction(const char *text, uint64_t *out, struct error *err);
