#include "base/http.h"

#include "base/vec.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>

#define CONNECTION_LIMIT 128
/* Smaller than the connection limit, so that a burst cannot displace its own first connections before they
 * are read. */
#define BACKLOG 64
#define HEADERS_LIMIT (16L << 10)
#define SILENCE_LIMIT_S 10
#define SWEEP_INTERVAL_MS 100

struct http_server {
    struct evhttp *http;
    /* The oldest first. libevent does not report when it has finished with a connection, so sweep() looks
     * for those. */
    VEC(struct bufferevent *) streams;
    struct timer *sweep;
};

static void let_go(struct http_server *server, struct bufferevent **stream)
{
    shutdown(bufferevent_getfd(*stream), SHUT_RDWR);
    bufferevent_decref(*stream);
    VEC_REMOVE(&server->streams, stream);
}

/* Freeing a stream clears its callbacks. */
static void sweep(void *context)
{
    struct http_server *server = context;

    for (size_t i = server->streams.count; i-- > 0;) {
        bufferevent_event_cb on_event;

        bufferevent_getcb(server->streams.items[i], NULL, NULL, &on_event, NULL);
        if (!on_event)
            let_go(server, &server->streams.items[i]);
    }
    if (server->streams.count)
        timer_set(server->sweep, SWEEP_INTERVAL_MS);
}

static struct bufferevent *on_connection(struct event_base *loop, void *context)
{
    struct http_server *server = context;
    struct bufferevent *stream = allocated(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));

    sweep(server);
    if (server->streams.count == CONNECTION_LIMIT)
        let_go(server, server->streams.items);
    /* While a reply is unsent, libevent would go on reading without end. */
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * HEADERS_LIMIT);
    bufferevent_incref(stream);
    VEC_PUSH(&server->streams, stream);
    timer_set(server->sweep, SWEEP_INTERVAL_MS);
    return stream;
}

int http_server_new(struct event_base *loop, const char *address, struct http_server **out, struct error *err)
{
    CLEANUP_FREE char *spelled = xasprintf("%s%s", *address == ':' ? "0.0.0.0" : "", address);
    struct sockaddr_storage parsed;
    int length = sizeof(parsed);

    if (evutil_parse_sockaddr_port(spelled, (struct sockaddr *)&parsed, &length) < 0)
        return error_set(err, "\"%s\" is not an address and a port, such as 0.0.0.0:9400", address);

    struct evconnlistener *listener = evconnlistener_new_bind(
        loop, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, BACKLOG,
        (struct sockaddr *)&parsed, length);

    if (!listener)
        return error_errno(err, "cannot listen on %s", address);

    struct http_server *server = *out = NEW(struct http_server, .http = allocated(evhttp_new(loop)));

    server->sweep = timer_new(loop, sweep, server);
    allocated(evhttp_bind_listener(server->http, listener));
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(server->http, HEADERS_LIMIT);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_timeout(server->http, SILENCE_LIMIT_S);
    evhttp_set_bevcb(server->http, on_connection, server);
    return 0;
}

void http_server_route(struct http_server *server, const char *path,
                       void (*handle)(struct evhttp_request *request, void *context), void *context)
{
    evhttp_set_cb(server->http, path, handle, context);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    evhttp_free(server->http);
    while (server->streams.count)
        let_go(server, server->streams.items);
    VEC_FREE(&server->streams);
    timer_free(server->sweep);
    free(server);
}
