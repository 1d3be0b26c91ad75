/* The parent's hold on the worker: the process, the channel to it, and the check that it is alive. */
#pragma once

#include "base/channel.h"

struct link;

struct link *link_new(struct event_base *loop, const char *root, bool watch_xids);
void link_free(struct link *link);

/* Starts a worker, unless there is one. Returns 1 if it did. Not for use in a reply's callback. */
int link_open(struct link *link, struct error *err);
/* Kills the worker. Open calls are dropped. Not for use in a reply's callback. */
void link_close(struct link *link);

bool link_is_open(const struct link *link);

/* Needs an open link. The worker keeps the deadlines, and the calls fail if it dies or stops answering. */
void link_call(struct link *link, json_t *request, channel_reply_fn *done, void *context);

/* Whether the driver, or the set of cards, has changed since the running worker started. */
bool link_outdated(const struct link *link);
/* Whether any worker has yet to end, be it running or killed. */
bool link_has_process(const struct link *link);
