/* Holds the stock to what pods refer to: it removes the needs that nothing uses, and makes again those that
 * are missing. */
#pragma once

#include "controller/runtime/template_cache.h"

struct sweeper;

/* A need goes after `keep_ms` without use. The pointers must outlive the sweeper. */
struct sweeper *sweeper_new(struct event_base *loop, const struct stock *stock,
                            const struct claim_options *options, int64_t keep_ms);
/* For when the loop has stopped. Takes NULL. */
void sweeper_free(struct sweeper *sweeper);

/* Says that the stock has changed. However often it does, sweeps take a fixed part of the time at most. */
void sweeper_wake(struct sweeper *sweeper);
