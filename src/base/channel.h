/* Requests and replies between gpucarve's own processes: a JSON object a line, on a stream socket.
 *
 * A request has an "id", which its reply repeats. A reply with "error" (and perhaps "code") is a failure.
 * Replies may come in any order. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

struct channel;

/* Exactly one of `reply` and `failure` is set. A failure's code is the other side's, or one of these. */
typedef void channel_reply_fn(json_t *reply, const struct error *failure, void *context);

#define CHANNEL_TIMED_OUT (-1)
#define CHANNEL_CLOSED (-2)

struct channel_handlers {
    /* A request, on the serving side; NULL on the calling side. It must not free the channel. */
    void (*request)(struct channel *channel, json_t *request, void *context);
    /* The other side has gone, and every open call has failed. The owner frees the channel, here or later. */
    void (*closed)(struct channel *channel, void *context);
    void *context;
};

/* Takes over `fd`. */
struct channel *channel_new(struct event_base *loop, int fd, const struct channel_handlers *handlers);
/* Open calls are dropped, and their callbacks do not run. Takes NULL. Not for use in a reply's callback. */
void channel_free(struct channel *channel);
/* Fails every open call and then reports `closed`, from the loop, as if the other side had gone. */
void channel_hang_up(struct channel *channel);

/* Takes over `request`. `done` runs once, from the loop. */
void channel_call(struct channel *channel, json_t *request, int64_t deadline_ms, channel_reply_fn *done,
                  void *context);
/* Takes over `message`. */
void channel_send(struct channel *channel, json_t *message);

/* The reply to `request`: `result` (taken over, and may be NULL), with `failure` in it if that has a
 * message. */
json_t *channel_reply(const json_t *request, json_t *result, const struct error *failure);
