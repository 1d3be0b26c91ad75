/* The parent's side of the NVML worker: the process, the channel to it, and the check that it is alive. */
#pragma once

#include "base/channel.h"

struct worker_process;

struct worker_process *worker_process_new(struct event_base *loop, const char *root, bool watch_xids);
void worker_process_free(struct worker_process *worker);

/* Starts a worker, unless there is one. Returns 1 if it did. Not for use in a reply's callback. */
int worker_process_open(struct worker_process *worker, struct error *err);
/* Kills the worker. Open calls are dropped. Not for use in a reply's callback. */
void worker_process_close(struct worker_process *worker);

bool worker_process_is_open(const struct worker_process *worker);

/* Needs an open link. The worker keeps the deadlines, and the calls fail if it dies or stops answering. */
void worker_process_call(struct worker_process *worker, json_t *request, channel_reply_fn *done,
                         void *context);

/* Whether the driver, or the set of cards, has changed since the running worker started. */
bool worker_process_outdated(const struct worker_process *worker);
/* Whether any worker has yet to end, be it running or killed. */
bool worker_process_exists(const struct worker_process *worker);
