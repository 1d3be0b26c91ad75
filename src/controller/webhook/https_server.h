/* An HTTPS server that no client can hold up or exhaust. Past its limits it hangs up on the connection that
 * has been quiet longest, or on the one that holds most memory. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

#include <event2/http.h>
#include <openssl/ssl.h>

struct https_server;

/* Receives each complete request, and must answer it with https_reply, at once or later. */
typedef void https_request_fn(struct evhttp_request *request, void *context);

/* `address` is "ADDRESS:PORT", or ":PORT" for every IPv4 address. Clients wait until it has a certificate.
 */
int https_server_new(struct event_base *loop, const char *address, https_request_fn *handle, void *context,
                     struct https_server **out, struct error *err);
/* Takes NULL. */
void https_server_free(struct https_server *server);

/* Takes over `tls`, for the connections that are made from now on. */
void https_server_set_tls(struct https_server *server, SSL_CTX *tls);

/* Safe even if the client has gone. */
void https_reply(struct evhttp_request *request, int status, const char *content_type, const char *body);
