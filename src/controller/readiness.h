/* Decides whether a replica is ready, and so whether the API server sends it pods.
 *
 * A replica with a stale cache is not ready, which moves the webhook's work to a healthy one. But the API
 * server refuses every GPU pod while no replica is ready, and admission does well enough with old caches. So
 * a stale replica becomes ready again after half a minute, unless another replica leads: only a healthy one
 * can. */
#pragma once

#include "controller/webhook/installation.h"

/* Whether some cache has been stale for longer than it takes to renew a watch. */
bool controller_is_stale(const struct runtime *runtime);
/* `reason` gets the body of the answer to the probe. */
bool controller_is_ready(const struct runtime *runtime, const struct installation *installation,
                         struct text *reason);
