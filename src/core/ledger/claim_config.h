/* The opaque config of a claim: NVIDIA's GpuConfig and MigDeviceConfig, and gpucarve's own PieceConfig. */
#pragma once

#include "core/ledger/ledger.h"

/* What a claim's config asks for one device. */
struct opaque {
    enum sharing sharing;
    struct cap cap;
    enum interval interval;

    const char *group; /* points into the claim */
    unsigned compute_percent;
    bool different_cards;
};

struct opaque_target {
    const char *request; /* with its subrequest, if it has one: "gpu/card-0" */
    bool is_slice;
    unsigned position; /* among the devices of its request */
    const char *uuid;  /* NULL for a slice that is not cut yet */
};

/* `entries` is the allocation's `config`. A claim's own beats its class's, and a later one an earlier.
 * Unknown kinds and fields are errors. */
int opaque_read(json_t *entries, const struct opaque_target *target, struct opaque *out, struct error *err);
