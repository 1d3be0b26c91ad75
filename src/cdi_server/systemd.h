/* Telling systemd that a service is ready, and alive. Both do nothing outside systemd. */
#pragma once

#include "base/loop.h"

void systemd_ready(void);

/* Pings systemd's watchdog for as long as the event loop runs. NULL if the service has no watchdog. */
struct event *systemd_watchdog_new(struct event_base *loop);
