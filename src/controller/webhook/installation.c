#include "controller/webhook/installation.h"

#include "base/log.h"
#include "controller/runtime/object_sync.h"
#include "controller/webhook/budget_reviews.h"
#include "controller/webhook/cert_rotation.h"
#include "controller/webhook/certificate.h"
#include "controller/webhook/webhook_config.h"
#include "core/dra/claim.h"

#include <sys/param.h>

#define RETRY_MS 10000
/* Timers stand still while a machine sleeps, and certificates do not. */
#define LONGEST_WAIT_S 600

struct installation {
    struct runtime *runtime;
    struct https_server *server;
    char *host;
    struct object_sync *secret, *webhook_config, *classes;
    struct cert_set certs; /* the last valid ones that the Secret held */
    struct timer *rotation;
};

/* Takes over `objects`, and has them kept with their owner. */
static void keep(const struct installation *installation, struct object_sync *sync, json_t *objects)
{
    const struct owner *owner = installation->runtime->owner;

    if (owner_is_missing(owner))
        json_array_clear(objects);
    JSON_FOREACH(object, objects)
        json_object_set(json_at(object, "metadata"), "ownerReferences", owner_references(owner));
    object_sync_want(sync, objects);
}

/* The version makes sure that of two replicas that rotate at once, only one succeeds. */
static void keep_secret(struct installation *installation, const struct cert_set *certs, const json_t *live)
{
    keep(installation, installation->secret,
         json_build("[{s:s, s:s, s:{s:s, s:O*}, s:o}]", "apiVersion", "v1", "kind", "Secret", "metadata",
                    "name", SECRET_NAME, "resourceVersion", json_at(live, "metadata.resourceVersion"), "data",
                    cert_set_data(certs)));
}

/* A Secret that is deleted or damaged gets back the certificates that it had, so that trust has no gap. */
static void adopt_certs(struct installation *installation, const json_t *live)
{
    CLEANUP(cert_set_clear) struct cert_set stored = cert_set_read(json_at(live, "data"), installation->host);
    const char *current = stored.pem[GENERATION_CURRENT];

    if (!current)
        return;
    if (!streq(current, installation->certs.pem[GENERATION_CURRENT])) {
        https_server_set_tls(installation->server, certificate_context(current));
        log_info("serving a new certificate for %s", installation->host);
    }
    cert_set_clear(&installation->certs);
    installation->certs = TAKE(stored);
}

static double wall_clock_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void rotate_when_due(struct installation *installation, const json_t *live)
{
    double wait_s = cert_set_due(&installation->certs) - wall_clock_s();
    CLEANUP(cert_set_clear) struct cert_set rotated = {0};
    ERROR(err);

    if (wait_s > 0) {
        keep_secret(installation, &installation->certs, live);
        timer_set(installation->rotation, 1 + (int64_t)(1000 * MIN(wait_s, LONGEST_WAIT_S)));
    } else if (cert_set_rotate(&installation->certs, installation->host,
                               installation->runtime->options->certificate_lifetime_s, &rotated, &err) == 0) {
        keep_secret(installation, &rotated, live);
    } else {
        log_error("%s", err.message);
        timer_set(installation->rotation, RETRY_MS);
    }
}

/* Kubernetes can serve nvidia.com/gpu from a DeviceClass, for pods that the webhook has not rewritten. That
 * would send the pods of unselected namespaces to DRA nodes, when they are meant to stay with the device
 * plugin. */
static bool maps_extended_resource(const struct controller_options *options)
{
    return !options->namespace_selector || strings_contain(&options->leave, RESOURCE_GPU);
}

void installation_reconcile(struct installation *installation)
{
    const struct controller_options *options = installation->runtime->options;
    const struct cached_objects *objects = cluster_cache_objects(installation->runtime->cache);
    const json_t *secret = json_object_iter_value(json_object_iter(objects->of[KIND_SECRET]));

    keep(installation, installation->classes, claim_device_classes(maps_extended_resource(options)));
    if (!objects->of[KIND_SECRET])
        return;
    adopt_certs(installation, secret);
    rotate_when_due(installation, secret);
    /* A replica that has yet to read the quotas would take the budgets out of force. */
    if (installation->certs.pem[GENERATION_CURRENT] && objects->of[KIND_QUOTA]) {
        json_auto_t *with_budgets = budget_namespaces(objects);
        CLEANUP_FREE char *bundle = cert_set_bundle(&installation->certs);
        json_t *config = registration_object(options, bundle, with_budgets);

        registration_keep_added_terms(config,
                                      json_object_get(objects->of[KIND_WEBHOOK_CONFIG], REGISTRATION_NAME));
        keep(installation, installation->webhook_config, json_build("[o]", config));
    }
}

static void on_rotation_due(void *installation)
{
    installation_reconcile(installation);
}

int installation_new(struct runtime *runtime, struct https_server *server, struct installation **out,
                     struct error *err)
{
    char *host;

    if (registration_host(runtime->options, &host, err) < 0)
        return -1;
    *out = NEW(struct installation, .runtime = runtime, .server = server, .host = host,
               .secret = object_sync_new(runtime, KIND_SECRET, runtime->options->namespace),
               .webhook_config = object_sync_new(runtime, KIND_WEBHOOK_CONFIG, NULL),
               .classes = object_sync_new(runtime, KIND_DEVICE_CLASS, NULL));
    (*out)->rotation = timer_new(runtime->event_loop, on_rotation_due, *out);
    return 0;
}

void installation_free(struct installation *installation)
{
    if (!installation)
        return;
    object_sync_free(installation->secret);
    object_sync_free(installation->webhook_config);
    object_sync_free(installation->classes);
    timer_free(installation->rotation);
    cert_set_clear(&installation->certs);
    free(installation->host);
    free(installation);
}

bool installation_is_complete(const struct installation *installation)
{
    return object_sync_has_synced(installation->secret) &&
           object_sync_has_synced(installation->webhook_config) &&
           object_sync_has_synced(installation->classes);
}
