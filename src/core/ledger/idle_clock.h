/* Decides when an idle pod is warned and when it is evicted. Only time in which it was seen to be idle
 * counts. */
#pragma once

#include "core/ledger/device_usage.h"

/* A zeroed one has not started. The times are of a clock that is never 0. */
struct idle_clock {
    int64_t idle_since;
    int64_t warned_at; /* the caller sets this, once the warning is stored */
    uint64_t used_mib;
    unsigned processes;
    unsigned unknown_readings; /* in a row */
};

enum idle_step {
    IDLE_WAIT,
    IDLE_WARN,
    IDLE_EVICT,
    IDLE_CALL_OFF,       /* it was warned, and is no longer known to be idle */
    IDLE_CANNOT_MEASURE, /* for several readings now */
};

/* How long before its eviction a pod is warned. */
int64_t idle_notice_ms(int64_t limit_ms);

/* `usage` is that of all the pod's devices together. A change of its memory or processes counts as work. */
enum idle_step idle_clock_advance(struct idle_clock *clock, const struct device_usage *usage,
                                  int64_t limit_ms, int64_t now);
