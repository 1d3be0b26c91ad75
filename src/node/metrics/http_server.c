#include "node/metrics/http_server.h"

#include "base/http.h"
#include "base/prometheus.h"
#include "node/metrics/node_metrics.h"
#include "node/metrics/scrape.h"
#include "node/metrics/usage_page.h"

#include <event2/buffer.h>

#define SCRAPES_MAX 32
#define STOPPING "the node daemon is stopping\n"

/* libevent keeps each until it is answered, even if the client goes. */
typedef VEC(struct evhttp_request *) requests;

struct node_http {
    const struct node_state *node;
    struct http_server *http;
    struct metrics *metrics;
    requests for_metrics, for_usage;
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

static void reply_to_all(requests *waiting, int status, const char *type, const char *text)
{
    VEC_FOREACH(request, waiting)
        reply(*request, status, type, text);
    VEC_FREE(waiting);
}

static void on_scraped(const struct reading *reading, void *context)
{
    struct node_http *server = context;

    if (server->for_metrics.count) {
        CLEANUP_FREE char *page = metrics_page(reading);

        reply_to_all(&server->for_metrics, HTTP_OK, PROMETHEUS_CONTENT_TYPE, page);
    }
    if (server->for_usage.count) {
        CLEANUP_FREE char *page = usage_page(reading);

        reply_to_all(&server->for_usage, HTTP_OK, "application/json", page);
    }
}

static void await_scrape(struct node_http *server, requests *waiting, struct evhttp_request *request)
{
    if (waiting->count == SCRAPES_MAX) {
        reply(request, HTTP_SERVUNAVAIL, "text/plain", "too many scrapes are waiting\n");
        return;
    }
    VEC_PUSH(waiting, request);
    metrics_scrape(server->metrics);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    struct node_http *server = context;

    await_scrape(server, &server->for_metrics, request);
}

static void on_usage(struct evhttp_request *request, void *context)
{
    struct node_http *server = context;

    await_scrape(server, &server->for_usage, request);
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
    http_server_route(http, "/usage", on_usage, server);
    return 0;
}

void node_http_free(struct node_http *server)
{
    if (!server)
        return;
    reply_to_all(&server->for_metrics, HTTP_SERVUNAVAIL, "text/plain", STOPPING);
    reply_to_all(&server->for_usage, HTTP_SERVUNAVAIL, "text/plain", STOPPING);
    metrics_free(server->metrics);
    http_server_free(server->http);
    free(server);
}
