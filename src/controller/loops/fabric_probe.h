/* Learns by a dry-run create whether the API server keeps binding conditions, which the fabric needs, and in
 * which layout it takes ResourceSlices. */
#pragma once

#include "controller/runtime/control_loop.h"
#include "core/dra/resource_slices.h"

/* A zeroed one has not asked yet. */
struct fabric_probe {
    bool answered, supported;
    enum pool_layout layout;

    struct control_loop *loop;
    bool asking;
    enum pool_layout trying;
    int64_t ask_at_ms;
};

/* Asks if that is due, and wakes the loop when the answer has come. Call it in every run. */
void fabric_probe_update(struct fabric_probe *probe, struct control_loop *loop);
