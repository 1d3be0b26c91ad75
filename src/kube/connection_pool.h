/* Kept-alive HTTPS connections to the API server. Each carries one exchange at a time. */
#pragma once

#include "base/http_status.h"
#include "base/loop.h"
#include "kube/config.h"
#include "kube/verb.h"

#include <event2/buffer.h>

struct connection_pool;
struct connection;

/* As much of a response as has come. */
struct response {
    int status; /* 0 until the headers have come */
    int64_t retry_after_ms;
    struct evbuffer *body;
    bool finished;
    struct error failure; /* why it finished early */
    bool too_large;       /* its body passed the limit */
    bool stale;           /* it failed, unanswered, on a connection that had been idle */
};

/* Runs from the loop when more has come. It may drain the body, and may release the connection. */
typedef void response_fn(struct response *response, void *context);

/* Fails if the URL or the certificates are unusable. It does not connect yet. */
int connection_pool_new(struct event_base *loop, struct kube_config *config, struct connection_pool **out,
                        struct error *err);
/* Every connection is released first. Takes NULL. */
void connection_pool_free(struct connection_pool *pool);
void connection_pool_close_idle(struct connection_pool *pool);

struct http_request {
    enum kube_verb verb;
    const char *path, *accept;
    const char *body; /* or NULL */
};

/* Sends a request on an idle connection, or on a new one. */
int connection_pool_send(struct connection_pool *pool, const struct http_request *request,
                         response_fn *progress, void *context, struct connection **out, struct error *err);
/* Gives the connection back, and breaks off its exchange if that is not finished. Takes NULL. */
void connection_pool_release(struct connection *connection);

const char *verb_name(enum kube_verb verb);
