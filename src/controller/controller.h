/* The controller. Every replica serves the webhook (webhook/), and the leader runs the loops (loops/). Both
 * work from the shared caches in runtime/. */
#pragma once

#include "controller/runtime/options.h"

/* Runs until SIGTERM or SIGINT. It fails only at the start. */
int controller_run(const struct controller_options *options, struct error *err);
