#include "controller/webhook/cert_rotation.h"

#include "base/base64.h"
#include "controller/webhook/certificate.h"

#include <sys/param.h>

static const char *const keys[GENERATION_COUNT] = {"previous.pem", "current.pem", "next.pem"};

void cert_set_clear(struct cert_set *certs)
{
    for (int i = 0; i < GENERATION_COUNT; i++)
        free(TAKE(certs->pem[i]));
}

struct cert_set cert_set_read(const json_t *data, const char *host)
{
    CLEANUP(cert_set_clear) struct cert_set certs = {0};

    for (int i = 0; i < GENERATION_COUNT; i++) {
        const char *encoded = json_string_value(json_object_get(data, keys[i]));

        certs.pem[i] = encoded ? base64_decode(encoded) : NULL;
        if (!certificate_serves(certs.pem[i], host))
            return (struct cert_set){0};
    }
    return TAKE(certs);
}

json_t *cert_set_data(const struct cert_set *certs)
{
    json_t *data = json_object();

    for (int i = 0; i < GENERATION_COUNT; i++) {
        CLEANUP_FREE char *encoded = base64_encode(certs->pem[i]);

        json_object_set_new(data, keys[i], json_string(encoded));
    }
    return data;
}

double cert_set_due(const struct cert_set *certs)
{
    if (!certs->pem[GENERATION_CURRENT])
        return 0;
    /* The second comes first only after the lifetime has been raised, or after an outage. */
    return MIN(certificate_time_at(certs->pem[GENERATION_NEXT], 1.0 / 3),
               certificate_time_at(certs->pem[GENERATION_CURRENT], 5.0 / 6));
}

int cert_set_rotate(const struct cert_set *certs, const char *host, int64_t lifetime_s, struct cert_set *out,
                    struct error *err)
{
    for (int i = 0; i < GENERATION_COUNT; i++) {
        out->pem[i] = i < GENERATION_NEXT ? xstrdup(certs->pem[i + 1]) : NULL;
        if (!out->pem[i] && certificate_issue(host, lifetime_s, &out->pem[i], err) < 0)
            return -1;
    }
    return 0;
}

char *cert_set_bundle(const struct cert_set *certs)
{
    CLEANUP(text_clear) struct text bundle = {0};

    for (int i = 0; i < GENERATION_COUNT; i++)
        text_add(&bundle, "%s", certificate_authority(certs->pem[i]));
    return base64_encode(bundle.data);
}
