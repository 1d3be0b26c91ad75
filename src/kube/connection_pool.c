#include "kube/connection_pool.h"

#include "kube/tls.h"

#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/dns.h>
#include <event2/http.h>
#include <malloc.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

/* A handshake costs more than a call, so idle connections are kept. If there are more than a few, a pause
 * in traffic closes them. */
#define IDLE_LIMIT 128
#define IDLE_AT_REST 2
#define PAUSE_MS 2000
#define HEADERS_LIMIT (64 << 10)
#define BODY_LIMIT_MIB 64
/* libevent's own limit on silence would cut quiet watches short. Calls have deadlines. */
#define SILENCE_LIMIT_S 3600

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)
DEFINE_CLEANUP(SSL *, SSL_free)

struct connection_pool {
    struct event_base *loop;
    struct evdns_base *resolver;
    struct kube_config *config;
    char *host, *host_header, *path_prefix;
    uint16_t port;
    VEC(struct connection *) idle;
    struct timer *pause;
};

struct connection {
    struct connection_pool *pool;
    struct evhttp_connection *http;
    bool reused, closed;
    bool too_large;
    struct response response;
    /* libevent still uses a connection after its callback returns, so this timer notifies the owner
     * afterwards. */
    struct timer *notice;
    response_fn *progress;
    void *context;
};

static const struct {
    const char *name;
    enum evhttp_cmd_type type;
    const char *content_type;
} verbs[] = {
    [KUBE_GET] = {"GET", EVHTTP_REQ_GET, "application/json"},
    [KUBE_POST] = {"POST", EVHTTP_REQ_POST, "application/json"},
    [KUBE_PUT] = {"PUT", EVHTTP_REQ_PUT, "application/json"},
    [KUBE_MERGE_PATCH] = {"PATCH", EVHTTP_REQ_PATCH, "application/merge-patch+json"},
    [KUBE_STRATEGIC_PATCH] = {"PATCH", EVHTTP_REQ_PATCH, "application/strategic-merge-patch+json"},
    [KUBE_DELETE] = {"DELETE", EVHTTP_REQ_DELETE, "application/json"},
};

const char *verb_name(enum kube_verb verb)
{
    return verbs[verb].name;
}

/* The handshake is the first moment at which the socket is known. The probes find a dead peer in a minute. */
static void tune_socket(const SSL *session, int where, UNUSED int value)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},    {SOL_SOCKET, SO_KEEPALIVE, 1}, {IPPROTO_TCP, TCP_KEEPIDLE, 30},
        {IPPROTO_TCP, TCP_KEEPINTVL, 10}, {IPPROTO_TCP, TCP_KEEPCNT, 3},
    };
    int fd = SSL_get_fd(session);

    if (!(where & SSL_CB_HANDSHAKE_START) || fd < 0)
        return;
    evutil_make_socket_closeonexec(fd);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

static void on_notice(void *context)
{
    struct connection *connection = context;

    connection->progress(&connection->response, connection->context);
}

static void on_closed(UNUSED struct evhttp_connection *http, void *context)
{
    struct connection *connection = context;

    connection->closed = true;
}

static int connection_open(struct connection_pool *pool, struct connection **out, struct error *err)
{
    SSL *session;

    if (tls_session_new(pool->config, pool->host, &session, err) < 0)
        return -1;
    SSL_set_info_callback(session, tune_socket);

    struct bufferevent *stream =
        allocated(bufferevent_openssl_socket_new(pool->loop, -1, session, BUFFEREVENT_SSL_CONNECTING,
                                                 BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
    struct evhttp_connection *http = allocated(
        evhttp_connection_base_bufferevent_new(pool->loop, pool->resolver, stream, pool->host, pool->port));

    *out = NEW(struct connection, .pool = pool, .http = http, .response.body = allocated(evbuffer_new()));
    (*out)->notice = timer_new(pool->loop, on_notice, *out);
    evhttp_connection_set_max_headers_size(http, HEADERS_LIMIT);
    evhttp_connection_set_max_body_size(http, BODY_LIMIT_MIB << 20);
    evhttp_connection_set_timeout(http, SILENCE_LIMIT_S);
    evhttp_connection_set_closecb(http, on_closed, *out);
    return 0;
}

static void connection_free(struct connection *connection)
{
    evhttp_connection_free(connection->http);
    evbuffer_free(connection->response.body);
    error_clear(&connection->response.failure);
    timer_free(connection->notice);
    free(connection);
}

static int on_headers(struct evhttp_request *request, void *context)
{
    struct connection *connection = context;
    const char *retry_after = evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
    uint64_t seconds;

    connection->response.status = evhttp_request_get_response_code(request);
    if (retry_after && parse_unsigned(retry_after, INT32_MAX, &seconds))
        connection->response.retry_after_ms = (int64_t)seconds * 1000;
    timer_set(connection->notice, 0);
    return 0;
}

static void on_data(struct evhttp_request *request, void *context)
{
    struct connection *connection = context;

    evbuffer_add_buffer(connection->response.body, evhttp_request_get_input_buffer(request));
    timer_set(connection->notice, 0);
}

static void on_error(enum evhttp_request_error kind, void *context)
{
    struct connection *connection = context;

    connection->too_large = kind == EVREQ_HTTP_DATA_TOO_LONG;
}

static void explain(struct connection *connection, const char *otherwise, struct error *err)
{
    struct bufferevent *stream = evhttp_connection_get_bufferevent(connection->http);
    long verify_result = SSL_get_verify_result(bufferevent_openssl_get_ssl(stream));
    int lookup_error = bufferevent_socket_get_dns_error(stream);
    const char *server = connection->pool->config->server, *tls_error = NULL;

    for (unsigned long code; (code = bufferevent_get_openssl_error(stream));)
        if (ERR_GET_LIB(code) == ERR_LIB_SSL)
            tls_error = ERR_reason_error_string(code);

    if (connection->too_large)
        error_format(err, 0, "the answer of %s is malformed or larger than %d MiB", server, BODY_LIMIT_MIB);
    else if (connection->reused || connection->response.status)
        error_format(err, 0, "the connection to %s broke", server);
    else if (lookup_error)
        error_format(err, 0, "cannot find %s: %s", connection->pool->host, evutil_gai_strerror(lookup_error));
    else if (verify_result != X509_V_OK && !connection->pool->config->insecure)
        error_format(err, 0, "the certificate of %s is not to be trusted: %s", server,
                     X509_verify_cert_error_string(verify_result));
    else if (tls_error)
        error_format(err, 0, "TLS with %s failed: %s", server, tls_error);
    else
        error_format(err, 0, "cannot reach %s: %s", server, otherwise);
}

static void on_finished(struct evhttp_request *request, void *context)
{
    struct connection *connection = context;
    struct response *response = &connection->response;

    response->finished = true;
    if (!request || !evhttp_request_get_response_code(request)) {
        /* A request comes back only if it could not connect, and libevent keeps no trace of the reason. */
        explain(connection, request ? "it accepts no connection" : "it gave no HTTP answer",
                &response->failure);
        response->stale = connection->reused && !response->status;
        response->too_large = connection->too_large;
        connection->closed = true;
    }
    timer_set(connection->notice, 0);
}

static char *authorization(struct source *token)
{
    ERROR(ignored); /* while the file is being replaced, what it last held serves */

    source_refresh(token, &ignored);
    if (!token->text)
        return NULL;

    const char *start = token->text + strspn(token->text, " \t\r\n");
    return xasprintf("Bearer %.*s", (int)strcspn(start, " \t\r\n"), start);
}

static struct evhttp_request *request_new(struct connection *connection, const struct http_request *wanted)
{
    const char *body = wanted->body;
    struct evhttp_request *request = allocated(evhttp_request_new(on_finished, connection));
    CLEANUP_FREE char *bearer = authorization(&connection->pool->config->token);
    CLEANUP_FREE char *length = body ? xasprintf("%zu", strlen(body)) : NULL;
    const char *headers[][2] = {
        {"Host", connection->pool->host_header},
        {"User-Agent", "gpucarve/" GPUCARVE_VERSION},
        {"Accept", wanted->accept},
        {"Authorization", bearer},
        {"Content-Type", body ? verbs[wanted->verb].content_type : NULL},
        {"Content-Length", length},
    };

    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i][1])
            evhttp_add_header(evhttp_request_get_output_headers(request), headers[i][0], headers[i][1]);
    if (body)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_request_set_header_cb(request, on_headers);
    evhttp_request_set_chunked_cb(request, on_data);
    evhttp_request_set_error_cb(request, on_error);
    return request;
}

/* libevent would reconnect a closed one by itself, but with the old TLS session and its old certificates. */
static struct connection *take_idle(struct connection_pool *pool)
{
    while (pool->idle.count) {
        struct connection *connection = pool->idle.items[--pool->idle.count];

        if (!connection->closed)
            return connection;
        connection_free(connection);
    }
    return NULL;
}

int connection_pool_send(struct connection_pool *pool, const struct http_request *request,
                         response_fn *progress, void *context, struct connection **out, struct error *err)
{
    struct connection *connection = take_idle(pool);
    CLEANUP_FREE char *target = xasprintf("%s%s", pool->path_prefix, request->path);

    if (!connection && connection_open(pool, &connection, err) < 0)
        return -1;
    connection->progress = progress;
    connection->context = context;
    if (evhttp_make_request(connection->http, request_new(connection, request), verbs[request->verb].type,
                            target) < 0) {
        connection_free(connection);
        return error_set(err, "cannot start a request to %s", pool->config->server);
    }
    *out = connection;
    return 0;
}

void connection_pool_release(struct connection *connection)
{
    if (!connection)
        return;
    if (!connection->response.finished || connection->closed || connection->pool->idle.count == IDLE_LIMIT) {
        connection_free(connection);
        return;
    }
    timer_cancel(connection->notice);
    evbuffer_free(connection->response.body);
    connection->response = (struct response){.body = allocated(evbuffer_new())};
    connection->reused = true;
    VEC_PUSH(&connection->pool->idle, connection);
    if (connection->pool->idle.count > IDLE_AT_REST)
        timer_set(connection->pool->pause, PAUSE_MS);
}

void connection_pool_close_idle(struct connection_pool *pool)
{
    VEC_FOREACH(connection, &pool->idle)
        connection_free(*connection);
    VEC_FREE(&pool->idle);
}

/* All idle connections are closed. One that was opened during the burst would keep otherwise free memory
 * from being returned. */
static void on_pause(void *pool)
{
    connection_pool_close_idle(pool);
    malloc_trim(0);
}

static int parse_server(struct connection_pool *pool, const char *server, struct error *err)
{
    CLEANUP_FREE char *text = xasprintf("%s%s", strstr(server, "://") ? "" : "https://", server);
    CLEANUP(evhttp_uri_freep) struct evhttp_uri *url = evhttp_uri_parse(text);
    const char *host = url ? evhttp_uri_get_host(url) : NULL;

    if (!host || !*host || !streq(evhttp_uri_get_scheme(url), "https"))
        return error_set(err, "the server \"%s\" is not an https URL", server);

    const char *prefix = evhttp_uri_get_path(url);
    int port = evhttp_uri_get_port(url);

    pool->host = *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : xstrdup(host);
    pool->port = port < 0 ? 443 : (uint16_t)port;
    pool->host_header = port < 0 ? xstrdup(host) : xasprintf("%s:%d", host, port);
    pool->path_prefix = xstrndup(prefix, strlen(prefix) - has_suffix(prefix, "/"));
    return 0;
}

int connection_pool_new(struct event_base *loop, struct kube_config *config, struct connection_pool **out,
                        struct error *err)
{
    struct connection_pool *pool = NEW(struct connection_pool, .loop = loop, .config = config);
    CLEANUP(SSL_freep) SSL *trial = NULL;

    if (parse_server(pool, config->server, err) < 0 || tls_session_new(config, pool->host, &trial, err) < 0) {
        connection_pool_free(pool);
        return -1;
    }
    pool->pause = timer_new(loop, on_pause, pool);
    /* Without a resolver of its own, libevent uses the C library's, which blocks. */
    if (!is_ip_address(pool->host))
        pool->resolver =
            evdns_base_new(loop, EVDNS_BASE_INITIALIZE_NAMESERVERS | EVDNS_BASE_DISABLE_WHEN_INACTIVE);
    if (pool->resolver)
        evdns_base_set_option(pool->resolver, "randomize-case", "0");
    *out = pool;
    return 0;
}

/* Lookups that are under way fail, which releases their connections. */
static void end_resolver(UNUSED evutil_socket_t fd, UNUSED short what, void *resolver)
{
    evdns_base_free(resolver, 1);
}

void connection_pool_free(struct connection_pool *pool)
{
    if (!pool)
        return;
    connection_pool_close_idle(pool);
    timer_free(pool->pause);
    /* It has to outlive the answers that are already waiting on the loop. */
    if (pool->resolver) {
        evdns_base_clear_nameservers_and_suspend(pool->resolver);
        event_base_once(pool->loop, -1, EV_TIMEOUT, end_resolver, pool->resolver, NULL);
    }
    free(pool->host);
    free(pool->host_header);
    free(pool->path_prefix);
    free(pool);
}
