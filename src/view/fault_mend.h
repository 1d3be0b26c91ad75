/* Says how to bring an unhealthy card back, in the same words for `why` and `doctor`. */
#pragma once

#include "core/fit/node.h"

#define DRIVER_HINT                                                                                          \
    "install NVIDIA's driver and load its modules, or set the chart's driverRoot to where it is"

/* `fault` is the node daemon's reason, as health_of gives it. */
char *fault_mend(const char *node, const struct fit_card *card, const char *fault);
