/* Sends a loop's writes and events to the API server.
 *
 * A loop works from caches that lag, so it decides on the same write several times. The writer sends it once,
 * limits how many are open, and backs off after a failure. The rest wait in a queue, which the next run
 * replaces. It never retries by itself: it wakes the loop, which decides again. */
#pragma once

#include "controller/runtime/metrics.h"
#include "core/reconcile/actions.h"

#define API_WRITER_OPEN_MAX 16

struct api_writer;

/* `wake` asks for a run of the loop within `ms`. */
struct api_writer *api_writer_new(struct kube *kube, struct write_counts *counts,
                                  void (*wake)(void *context, int64_t ms), void *context);
/* For when the `kube` is about to be freed. Takes NULL. */
void api_writer_free(struct api_writer *writer);

void api_writer_apply(struct api_writer *writer, const struct actions *actions);
/* A new set of the api_write_key of each write whose last attempt failed. */
json_t *api_writer_failed_writes(const struct api_writer *writer);
/* The HTTP status of the last write that failed for another reason than a lost race, once; else 0. */
int api_writer_take_failure(struct api_writer *writer);

/* Now, as the API spells times: with microseconds, or without. */
char *api_time(bool micro);
/* The same, in milliseconds since 1970. */
int64_t api_time_ms(void);
