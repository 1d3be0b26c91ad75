#include "base/channel.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>

#define MESSAGE_LIMIT (4 << 20)
/* The most bytes of replies that the other side may leave unread. */
#define UNSENT_LIMIT (4 << 20)

struct call {
    LIST_ENTRY(call) link;
    json_int_t id;
    int64_t deadline_ms;
    struct timer *timer;
    channel_reply_fn *done;
    void *context;
};

struct channel {
    struct event_base *loop;
    struct bufferevent *stream;
    struct timer *hang_up;
    struct channel_handlers handlers;
    LIST_HEAD(, call) calls;
    json_int_t last_id;
};

static void call_free(struct call *call)
{
    LIST_REMOVE(call, link);
    timer_free(call->timer);
    free(call);
}

static void call_finish(struct call *call, json_t *reply, const struct error *failure)
{
    struct call finished = *call;

    call_free(call);
    finished.done(reply, failure, finished.context);
}

static void on_deadline(void *context)
{
    struct call *call = context;
    ERROR(failure);

    error_format(&failure, CHANNEL_TIMED_OUT, "no answer within %d s", (int)(call->deadline_ms / 1000));
    call_finish(call, NULL, &failure);
}

static void take_reply(struct channel *channel, json_t *reply)
{
    const char *message = json_string_at(reply, "error");
    json_int_t id = json_integer_at(reply, "id");
    struct call *call = LIST_FIRST(&channel->calls);
    ERROR(failure);

    while (call && call->id != id)
        call = LIST_NEXT(call, link);
    if (!call)
        return; /* it came after its deadline */
    if (message)
        error_format(&failure, (int)json_integer_at(reply, "code"), "%s", message);
    call_finish(call, message ? NULL : reply, message ? &failure : NULL);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct channel *channel = context;
    struct evbuffer *input = bufferevent_get_input(stream);

    for (;;) {
        size_t length;
        CLEANUP_FREE char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);
        json_auto_t *message = NULL;
        ERROR(ignored);

        if (!line && evbuffer_get_length(input) <= MESSAGE_LIMIT)
            return;
        if (!line || json_parse(line, length, &message, &ignored) < 0 || !json_is_object(message) ||
            (channel->handlers.request &&
             evbuffer_get_length(bufferevent_get_output(stream)) > UNSENT_LIMIT)) {
            channel_hang_up(channel);
            return;
        }
        if (channel->handlers.request)
            channel->handlers.request(channel, message, channel->handlers.context);
        else
            take_reply(channel, message);
    }
}

static void on_hang_up(void *context)
{
    struct channel *channel = context;
    ERROR(failure);

    error_format(&failure, CHANNEL_CLOSED, "it ended before it answered");
    while (!LIST_EMPTY(&channel->calls))
        call_finish(LIST_FIRST(&channel->calls), NULL, &failure);
    channel->handlers.closed(channel, channel->handlers.context);
}

static void on_stream_end(UNUSED struct bufferevent *stream, UNUSED short what, void *channel)
{
    channel_hang_up(channel);
}

struct channel *channel_new(struct event_base *loop, int fd, const struct channel_handlers *handlers)
{
    struct channel *channel = NEW(struct channel, .loop = loop, .handlers = *handlers);

    evutil_make_socket_nonblocking(fd);
    channel->hang_up = timer_new(loop, on_hang_up, channel);
    channel->stream = allocated(bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(channel->stream, on_readable, NULL, on_stream_end, channel);
    bufferevent_enable(channel->stream, EV_READ);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    while (!LIST_EMPTY(&channel->calls))
        call_free(LIST_FIRST(&channel->calls));
    bufferevent_free(channel->stream);
    timer_free(channel->hang_up);
    free(channel);
}

void channel_hang_up(struct channel *channel)
{
    bufferevent_disable(channel->stream, EV_READ | EV_WRITE);
    timer_set(channel->hang_up, 0);
}

void channel_call(struct channel *channel, json_t *request, int64_t deadline_ms, channel_reply_fn *done,
                  void *context)
{
    struct call *call = NEW(struct call, .id = ++channel->last_id, .deadline_ms = deadline_ms, .done = done,
                            .context = context);

    call->timer = timer_new(channel->loop, on_deadline, call);
    timer_set(call->timer, deadline_ms);
    LIST_INSERT_HEAD(&channel->calls, call, link);
    json_object_set_new(request, "id", json_integer(call->id));
    channel_send(channel, request);
}

void channel_send(struct channel *channel, json_t *message)
{
    CLEANUP_FREE char *line = json_print(message);

    evbuffer_add_printf(bufferevent_get_output(channel->stream), "%s\n", line);
    json_decref(message);
}

json_t *channel_reply(const json_t *request, json_t *result, const struct error *failure)
{
    json_t *reply = result ? result : json_object();

    json_object_set(reply, "id", json_object_get(request, "id"));
    if (failure && failure->message) {
        json_object_set_new(reply, "error", json_from_text(failure->message));
        json_object_set_new(reply, "code", json_integer(failure->code));
    }
    return reply;
}
