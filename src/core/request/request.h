/* A typed request for a number of pieces, by resource name or by size. */
#pragma once

#include "base/vec.h"
#include "core/api/names.h"
#include "core/card/size.h"

enum isolation {
    ISOLATION_ANY,
    ISOLATION_HARDWARE,
    ISOLATION_MPS,
};

/* What the cards of a request for several pieces must have in common. These are bits. */
enum {
    SAME_NUMA_NODE = 1,
    SAME_NVLINK_GROUP = 2,
    SAME_MODEL = 4,
};

/* One thing that a container asks for. */
struct request {
    /* "nvidia.com/gpu", "nvidia.com/mig-3g.40gb", "nvidia.com/gpu.shared", or a name from a policy. */
    char *resource_name;
    unsigned count;
    struct size size; /* if it is set, `count` pieces on different cards among those of that name */
    enum isolation isolation;
    char *choice;  /* CEL that a card must also satisfy, or NULL */
    unsigned same; /* SAME_ bits; 0 for a single piece */
};

typedef VEC(struct request) requests;

/* Roughly how large one piece is, taking a card as 80 GiB. It is only good for ordering requests. */
uint64_t request_piece_mib(const struct request *request);
/* For qsort: the requests that are hardest to place come first. */
int request_compare(const struct request *a, const struct request *b);
