/* Rotates the three certificates in the webhook's Secret.
 *
 * Replicas serve the current one, and the API server trusts all three. A rotation moves each up by one place,
 * so a certificate is trusted for a third of its life before it is served and for a third after. No replica
 * has to act at the same moment as another. */
#pragma once

#include "base/json.h"

enum generation {
    GENERATION_PREVIOUS,
    GENERATION_CURRENT,
    GENERATION_NEXT,
    GENERATION_COUNT,
};

struct cert_set {
    char *pem[GENERATION_COUNT]; /* as certificate_issue gives it; all NULL in an empty set */
};

/* From a Secret's `data`. It is empty unless all three are valid for `host`. */
struct cert_set cert_set_read(const json_t *data, const char *host);
json_t *cert_set_data(const struct cert_set *certs);
void cert_set_clear(struct cert_set *certs);

/* When it is to be rotated, in seconds since 1970; 0 if it is empty. */
double cert_set_due(const struct cert_set *certs);
/* The set after a rotation, or a whole new one in place of an empty one. The caller clears `out`. */
int cert_set_rotate(const struct cert_set *certs, const char *host, int64_t lifetime_s, struct cert_set *out,
                    struct error *err);

/* The three CAs, as a webhook's caBundle. */
char *cert_set_bundle(const struct cert_set *certs);
