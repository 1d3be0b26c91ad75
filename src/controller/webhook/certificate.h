/* Issues and reads the webhook's certificates. Each has a CA of its own, whose key is forgotten once it has
 * signed. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

/* PEM text with a new key, a certificate for `host` (a name or an address) and, last, its CA's. */
int certificate_issue(const char *host, int64_t lifetime_s, char **out, struct error *err);

/* Whether `pem` is such a text, for that host. Takes NULL. */
bool certificate_serves(const char *pem, const char *host);
/* The CA's certificate, within a text that certificate_serves accepts. */
const char *certificate_authority(const char *pem);
/* When `part` of its lifetime will have passed, in seconds since 1970. */
double certificate_time_at(const char *pem, double part);

/* A server's TLS context, or NULL if the text is damaged. */
SSL_CTX *certificate_context(const char *pem);
