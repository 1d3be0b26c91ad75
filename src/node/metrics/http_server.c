#include "node/metrics/http_server.h"

#include "base/http.h"
#include "node/metrics/scrape.h"

#include <event2/buffer.h>

#define SCRAPES_MAX 32

struct endpoint {
    struct http_server *http;
    struct metrics *metrics;
    VEC(struct evhttp_request *)
    scrapes; /* libevent keeps each until it is answered, even if the client goes */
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
    const struct node *node = context;

    reply(request, node->published ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain",
          node->published ? "ok\n" : "no offers are published yet\n");
}

static void on_scraped(const char *page, void *context)
{
    struct endpoint *endpoint = context;

    VEC_FOREACH(request, &endpoint->scrapes)
        reply(*request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", page);
    VEC_FREE(&endpoint->scrapes);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    struct endpoint *endpoint = context;

    if (endpoint->scrapes.count == SCRAPES_MAX) {
        reply(request, HTTP_SERVUNAVAIL, "text/plain", "too many scrapes are waiting\n");
        return;
    }
    VEC_PUSH(&endpoint->scrapes, request);
    metrics_scrape(endpoint->metrics);
}

int endpoint_new(struct node *node, struct endpoint **out, struct error *err)
{
    struct http_server *http;

    if (http_server_new(node->loop, node->options->listen, &http, err) < 0)
        return -1;

    struct endpoint *endpoint = *out = NEW(struct endpoint, .http = http);

    endpoint->metrics = metrics_new(node, on_scraped, endpoint);
    http_server_route(http, "/healthz", on_health, node);
    http_server_route(http, "/readyz", on_ready, node);
    http_server_route(http, "/metrics", on_metrics, endpoint);
    return 0;
}

void endpoint_free(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    VEC_FOREACH(request, &endpoint->scrapes)
        reply(*request, HTTP_SERVUNAVAIL, "text/plain", "the node daemon is stopping\n");
    VEC_FREE(&endpoint->scrapes);
    metrics_free(endpoint->metrics);
    http_server_free(endpoint->http);
    free(endpoint);
}
