/* Injected faults and the call log, as a call into the driver meets them. */
#pragma once

#include "driver/state.h"

struct fault_outcome {
    unsigned error; /* if not 0, the call returns this and does nothing */
    bool kill_after;
};

/* Logs the call, then sleeps, hangs or dies as the faults say. `slot` may be NONE. Call it outside a
 * transaction. It leaves the current state in `state`. */
struct fault_outcome fault_enter(const char *call, int slot, struct state *state);
void fault_leave(const struct fault_outcome *outcome);
