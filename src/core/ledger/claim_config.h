/* The opaque config of a claim: NVIDIA's GpuConfig and MigDeviceConfig, and gpucarve's own PieceConfig. */
#pragma once

#include "core/ledger/ledger.h"

/* What a claim's config asks for one device. */
struct claim_config {
    enum sharing sharing;
    struct cap cap;
    enum interval interval;

    const char *group; /* points into the claim */
    unsigned compute_percent;
    bool different_cards;
};

struct claim_config_target {
    const char *request; /* with its subrequest, if it has one: "gpu/card-0" */
    bool is_slice;
    unsigned position; /* among the devices of its request */
    const char *uuid;  /* NULL for a slice that is not cut yet */
};

/* `entries` is the allocation's `config`. A claim's own beats its class's, and a later one an earlier.
 * Unknown kinds and fields are errors. */
int claim_config_read(json_t *entries, const struct claim_config_target *target, struct claim_config *out,
                      struct error *err);
