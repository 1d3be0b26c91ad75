#include "rpc/http2.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>

/* While this much is unsent we stop reading, so a peer that does not read cannot make us buffer without
 * limit. */
#define OUTPUT_LIMIT (64 << 10)

struct http2 {
    nghttp2_session *session;
    struct bufferevent *stream;
    struct timer *flush;
    void (*closed)(void *context);
    void *context;
};

static void pump(void *context)
{
    struct http2 *link = context;
    struct evbuffer *output = bufferevent_get_output(link->stream);
    const uint8_t *data;
    ssize_t length = 0;

    while (evbuffer_get_length(output) < OUTPUT_LIMIT &&
           (length = nghttp2_session_mem_send(link->session, &data)) > 0)
        evbuffer_add(output, data, (size_t)length);

    bool over = !nghttp2_session_want_read(link->session) && !nghttp2_session_want_write(link->session);
    if (length < 0 || (over && !evbuffer_get_length(output)))
        link->closed(link->context);
    else if (over || evbuffer_get_length(output) >= OUTPUT_LIMIT)
        bufferevent_disable(link->stream, EV_READ);
    else
        bufferevent_enable(link->stream, EV_READ);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct http2 *link = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t length = evbuffer_get_length(input);

    if (nghttp2_session_mem_recv(link->session, evbuffer_pullup(input, -1), length) < 0) {
        link->closed(link->context);
        return;
    }
    evbuffer_drain(input, length);
    pump(link);
}

static void on_drained(UNUSED struct bufferevent *stream, void *link)
{
    pump(link);
}

static void on_stream_end(UNUSED struct bufferevent *stream, UNUSED short what, void *context)
{
    struct http2 *link = context;

    link->closed(link->context);
}

struct http2 *http2_new(struct event_base *loop, int fd, nghttp2_session *session,
                        void (*closed)(void *context), void *context)
{
    struct http2 *link = NEW(struct http2, .session = session, .closed = closed, .context = context);

    link->flush = timer_new(loop, pump, link);
    link->stream = allocated(bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(link->stream, on_readable, on_drained, on_stream_end, link);
    http2_flush(link);
    return link;
}

void http2_free(struct http2 *link)
{
    if (!link)
        return;
    nghttp2_session_del(link->session);
    bufferevent_free(link->stream);
    timer_free(link->flush);
    free(link);
}

void http2_flush(struct http2 *link)
{
    timer_set(link->flush, 0);
}

nghttp2_session_callbacks *http2_callbacks_new(void)
{
    nghttp2_session_callbacks *callbacks = NULL;

    nghttp2_session_callbacks_new(&callbacks);
    return allocated(callbacks);
}

nghttp2_nv http2_header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}
