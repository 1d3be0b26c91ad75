#include "controller/webhook/cert_rotation.h"

#include "base/base64.h"
#include "controller/webhook/certificate.h"

#include <sys/param.h>

static const char *const keys[GENERATION_COUNT] = {"previous.pem", "current.pem", "next.pem"};

void keyring_clear(struct keyring *keyring)
{
    for (int i = 0; i < GENERATION_COUNT; i++)
        free(TAKE(keyring->pem[i]));
}

struct keyring keyring_read(const json_t *data, const char *host)
{
    CLEANUP(keyring_clear) struct keyring keyring = {0};

    for (int i = 0; i < GENERATION_COUNT; i++) {
        const char *encoded = json_string_value(json_object_get(data, keys[i]));

        keyring.pem[i] = encoded ? base64_decode(encoded) : NULL;
        if (!certificate_serves(keyring.pem[i], host))
            return (struct keyring){0};
    }
    return TAKE(keyring);
}

json_t *keyring_data(const struct keyring *keyring)
{
    json_t *data = json_object();

    for (int i = 0; i < GENERATION_COUNT; i++) {
        CLEANUP_FREE char *encoded = base64_encode(keyring->pem[i]);

        json_object_set_new(data, keys[i], json_string(encoded));
    }
    return data;
}

double keyring_due(const struct keyring *keyring)
{
    if (!keyring->pem[GENERATION_CURRENT])
        return 0;
    /* The second comes first only after the lifetime has been raised, or after an outage. */
    return MIN(certificate_time_at(keyring->pem[GENERATION_NEXT], 1.0 / 3),
               certificate_time_at(keyring->pem[GENERATION_CURRENT], 5.0 / 6));
}

int keyring_rotate(const struct keyring *keyring, const char *host, int64_t lifetime_s, struct keyring *out,
                   struct error *err)
{
    for (int i = 0; i < GENERATION_COUNT; i++) {
        out->pem[i] = i < GENERATION_NEXT ? xstrdup(keyring->pem[i + 1]) : NULL;
        if (!out->pem[i] && certificate_issue(host, lifetime_s, &out->pem[i], err) < 0)
            return -1;
    }
    return 0;
}

char *keyring_bundle(const struct keyring *keyring)
{
    CLEANUP(text_clear) struct text bundle = {0};

    for (int i = 0; i < GENERATION_COUNT; i++)
        text_add(&bundle, "%s", certificate_authority(keyring->pem[i]));
    return base64_encode(bundle.data);
}
