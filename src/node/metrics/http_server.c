#include "node/metrics/http_server.h"

#include "base/http.h"
#include "node/metrics/scrape.h"

#include <event2/buffer.h>

#define SCRAPES_MAX 32

struct node_http {
    const struct node_state *node;
    struct http_server *http;
    struct metrics *metrics;
    /* libevent keeps each until it is answered, even if the client goes. */
    VEC(struct evhttp_request *) scrapes;
};

static void reply(struct evhttp_request *request, int status, const char *type, const char *text)
{
    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void on_health(struct evhttp_request *request, UNUSED void *context)
{
    reply(request, HTTP_OK, "text/plain", "ok\n");
}

static void on_ready(struct evhttp_request *request, void *context)
{
    const struct node_state *node = ((struct node_http *)context)->node;

    reply(request, node->publish.published ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain",
          node->publish.published ? "ok\n" : "no offers are published yet\n");
}

static void on_scraped(const char *page, void *context)
{
    struct node_http *server = context;

    VEC_FOREACH(request, &server->scrapes)
        reply(*request, HTTP_OK, PROMETHEUS_CONTENT_TYPE, page);
    VEC_FREE(&server->scrapes);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    struct node_http *server = context;

    if (server->scrapes.count == SCRAPES_MAX) {
        reply(request, HTTP_SERVUNAVAIL, "text/plain", "too many scrapes are waiting\n");
        return;
    }
    VEC_PUSH(&server->scrapes, request);
    metrics_scrape(server->metrics);
}

int node_http_new(const struct metrics_sources *sources, struct node_http **out, struct error *err)
{
    const struct node_state *node = sources->node;
    struct http_server *http;

    if (http_server_new(node->env->loop, node->env->options->listen, &http, err) < 0)
        return -1;

    struct node_http *server = *out = NEW(struct node_http, .node = node, .http = http);

    server->metrics = metrics_new(sources, on_scraped, server);
    http_server_route(http, "/healthz", on_health, NULL);
    http_server_route(http, "/readyz", on_ready, server);
    http_server_route(http, "/metrics", on_metrics, server);
    return 0;
}

void node_http_free(struct node_http *server)
{
    if (!server)
        return;
    VEC_FOREACH(request, &server->scrapes)
        reply(*request, HTTP_SERVUNAVAIL, "text/plain", "the node daemon is stopping\n");
    VEC_FREE(&server->scrapes);
    metrics_free(server->metrics);
    http_server_free(server->http);
    free(server);
}
