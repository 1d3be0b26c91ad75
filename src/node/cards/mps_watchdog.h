/* Notices when the MPS supervisor goes down under running shares. It then guards their pipe directories, so
 * that new CUDA processes fail and do not run without limits, and raises events. */
#pragma once

#include "node/state/node_state.h"

struct mps_watchdog *mps_watchdog_new(struct node_state *node);
/* Takes NULL. */
void mps_watchdog_free(struct mps_watchdog *watchdog);

/* Call it when the grants may have changed. */
void mps_watchdog_update(struct mps_watchdog *watchdog);
/* Whether pods have shares on this node while the supervisor is down. */
bool mps_watchdog_sees_outage(const struct mps_watchdog *watchdog);
