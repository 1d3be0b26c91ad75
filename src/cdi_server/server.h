/* `cdi serve` and `cdi sync`: they keep the host's CDI spec in step with the hardware. */
#pragma once

#include "cdi_server/source.h"

/* Checks the hardware whenever the spec is opened, or the driver's files change. Runs until SIGTERM or
 * SIGINT, and leaves the spec in place. */
int cdi_serve(const struct spec_source *source, const char *directory, struct error *err);

/* Brings the spec up to date, through the server if there is one, and waits for the runtimes to read it. */
int cdi_sync(const struct spec_source *source, const char *directory, struct error *err);
