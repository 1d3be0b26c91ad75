/* A debounced timer, through which any module can ask for a reconcile without depending on it. However many
 * requests are pending, the function runs once, from the event loop. */
#pragma once

#include "base/loop.h"

struct trigger;

struct trigger *trigger_new(struct event_base *loop, void (*run)(void *context), void *context);
/* Takes NULL. */
void trigger_free(struct trigger *trigger);

void trigger_now(struct trigger *trigger);
void trigger_within(struct trigger *trigger, int64_t ms);
/* Waits for a short pause in such requests, so that a burst of pods costs one run. */
void trigger_soon(struct trigger *trigger);
