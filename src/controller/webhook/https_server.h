/* An HTTPS server that no client can hold up or exhaust. Past its limits it hangs up on the connection that
 * has been quiet longest, or on the one that holds most memory. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

#include <event2/http.h>
#include <openssl/ssl.h>

struct server;

/* Gets each complete request, and must answer it with server_reply, at once or later. */
typedef void server_request_fn(struct evhttp_request *request, void *context);

/* `address` is "ADDRESS:PORT", or ":PORT" for every IPv4 address. Clients wait until it has a certificate.
 */
int server_new(struct event_base *loop, const char *address, server_request_fn *handle, void *context,
               struct server **out, struct error *err);
/* Takes NULL. */
void server_free(struct server *server);

/* Takes over `tls`, for the connections that are made from now on. */
void server_use(struct server *server, SSL_CTX *tls);

/* Safe even if the client has gone. */
void server_reply(struct evhttp_request *request, int status, const char *content_type, const char *body);
