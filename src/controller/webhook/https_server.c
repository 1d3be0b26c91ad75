#include "controller/webhook/https_server.h"

#include "base/text.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

/* An API server works on 600 requests at once by default, and a process may open 1,024 files. */
#define CONNECTIONS_MAX 768
/* A review holds an object and its former self, each of up to 3 MiB. */
#define BODY_BYTES_MAX (7L << 20)
#define HEADER_BYTES_MAX (16L << 10)
#define UNFINISHED_BYTES_MAX (32UL << 20)
/* Longer than the 90 s for which an API server keeps an idle connection, so that it closes first. */
#define IDLE_S 120

/* It lives as long as its SSL object, which is how the server learns that libevent is done with it. */
struct connection {
    struct https_server *server; /* NULL once it no longer counts */
    SSL *ssl;
    size_t unfinished_bytes; /* received since its last complete request */
    TAILQ_ENTRY(connection) link;
};

struct https_server {
    struct evhttp *http;
    struct evconnlistener *listener;
    SSL_CTX *tls;
    int ssl_slot;                         /* where an SSL object holds its connection */
    TAILQ_HEAD(, connection) connections; /* the longest quiet first */
    size_t connection_count, unfinished_bytes;
    https_request_fn *handle;
    void *context;
};

static void forget(struct connection *connection)
{
    struct https_server *server = TAKE(connection->server);

    if (!server)
        return;
    TAILQ_REMOVE(&server->connections, connection, link);
    server->connection_count--;
    server->unfinished_bytes -= connection->unfinished_bytes;
}

/* libevent sees the end of the stream, and frees the rest. */
static void hang_up(struct connection *connection)
{
    shutdown(SSL_get_fd(connection->ssl), SHUT_RDWR);
    forget(connection);
}

static void on_ssl_freed(UNUSED void *ssl, void *connection, UNUSED CRYPTO_EX_DATA *data, UNUSED int slot,
                         UNUSED long number, UNUSED void *context)
{
    if (connection)
        forget(connection);
    free(connection);
}

static void on_bytes(UNUSED struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct connection *connection = context, *largest = connection, *other;
    struct https_server *server = connection->server;

    if (!server)
        return;
    connection->unfinished_bytes += change->n_added;
    server->unfinished_bytes += change->n_added;
    if (server->unfinished_bytes <= UNFINISHED_BYTES_MAX)
        return;
    TAILQ_FOREACH(other, &server->connections, link)
        if (other->unfinished_bytes > largest->unfinished_bytes)
            largest = other;
    hang_up(largest);
}

static struct bufferevent *on_connection(struct event_base *loop, void *context)
{
    struct https_server *server = context;
    struct connection *connection =
        NEW(struct connection, .server = server, .ssl = allocated(SSL_new(server->tls)));
    struct bufferevent *stream = allocated(bufferevent_openssl_socket_new(
        loop, -1, connection->ssl, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE));

    if (server->connection_count == CONNECTIONS_MAX)
        hang_up(TAILQ_FIRST(&server->connections));
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    SSL_set_ex_data(connection->ssl, server->ssl_slot, connection);
    evbuffer_add_cb(bufferevent_get_input(stream), on_bytes, connection);
    return stream;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct https_server *server = context;
    struct bufferevent *stream = evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct connection *connection = SSL_get_ex_data(bufferevent_openssl_get_ssl(stream), server->ssl_slot);

    if (connection->server) {
        /* What the client has sent beyond this request still counts. */
        server->unfinished_bytes -= connection->unfinished_bytes;
        connection->unfinished_bytes = evbuffer_get_length(bufferevent_get_input(stream));
        server->unfinished_bytes += connection->unfinished_bytes;
        TAILQ_REMOVE(&server->connections, connection, link);
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
    }
    server->handle(request, server->context);
}

static int listen_on(struct event_base *loop, const char *address, struct evconnlistener **out,
                     struct error *err)
{
    CLEANUP_FREE char *full = xasprintf("%s%s", *address == ':' ? "0.0.0.0" : "", address);
    const char *port = strrchr(full, ':');
    struct sockaddr_storage parsed;
    int length = sizeof(parsed);
    uint64_t number;

    if (!port || !parse_unsigned(port + 1, UINT16_MAX, &number) ||
        evutil_parse_sockaddr_port(full, (struct sockaddr *)&parsed, &length) < 0)
        return error_set(err, "\"%s\" is not an address and port such as 0.0.0.0:8443 or [::]:8443", address);
    *out = evconnlistener_new_bind(loop, NULL, NULL,
                                   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                   CONNECTIONS_MAX, (struct sockaddr *)&parsed, length);
    if (!*out)
        return error_errno(err, "cannot listen on %s", address);

    /* Connections inherit it. Without it a reply's body would wait 40 ms for the header's acknowledgement. */
    setsockopt(evconnlistener_get_fd(*out), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return 0;
}

int https_server_new(struct event_base *loop, const char *address, https_request_fn *handle, void *context,
                     struct https_server **out, struct error *err)
{
    struct evconnlistener *listener;

    if (listen_on(loop, address, &listener, err) < 0)
        return -1;

    struct https_server *server = *out =
        NEW(struct https_server, .http = allocated(evhttp_new(loop)), .listener = listener,
            .ssl_slot = SSL_get_ex_new_index(0, NULL, NULL, NULL, on_ssl_freed), .handle = handle,
            .context = context);

    TAILQ_INIT(&server->connections);
    evhttp_set_max_body_size(server->http, BODY_BYTES_MAX);
    evhttp_set_max_headers_size(server->http, HEADER_BYTES_MAX);
    evhttp_set_timeout(server->http, IDLE_S);
    evhttp_set_bevcb(server->http, on_connection, server);
    evhttp_set_gencb(server->http, on_request, server);
    allocated(evhttp_bind_listener(server->http, listener));
    evconnlistener_disable(listener);
    return 0;
}

void https_server_free(struct https_server *server)
{
    if (!server)
        return;
    while (!TAILQ_EMPTY(&server->connections))
        forget(TAILQ_FIRST(&server->connections));
    evhttp_free(server->http);
    SSL_CTX_free(server->tls);
    free(server);
}

void https_server_set_tls(struct https_server *server, SSL_CTX *tls)
{
    SSL_CTX_free(server->tls);
    server->tls = tls;
    evconnlistener_enable(server->listener);
}

void https_reply(struct evhttp_request *request, int status, const char *content_type, const char *body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", content_type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, status, NULL, NULL);
}
