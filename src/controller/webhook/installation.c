#include "controller/webhook/installation.h"

#include "base/log.h"
#include "controller/runtime/object_sync.h"
#include "controller/webhook/cert_rotation.h"
#include "controller/webhook/certificate.h"
#include "controller/webhook/webhook_config.h"
#include "core/dra/claim.h"

#include <sys/param.h>

#define SECRET_NAME "gpucarve-webhook"
#define RETRY_MS 10000
#define OWNER_POLL_MS 30000
/* Timers stand still while a machine sleeps, and certificates do not. */
#define LONGEST_WAIT_S 600

struct installation {
    const struct controller_options *options;
    struct kube *kube;
    struct https_server *server;
    char *host;
    char *owner_uid;           /* NULL while the ClusterRole is not known to exist */
    struct timer *owner_timer; /* NULL if there is to be no owner */
    unsigned owner_failures;
    struct object_sync *secret, *registration, *classes;
    struct cert_set certs; /* the last sound one that the Secret held */
    struct timer *rotation;
};

/* Takes over `objects`, and has them kept with their owner. */
static void keep(const struct installation *installation, struct object_sync *sync, json_t *objects)
{
    const char *owner = installation->options->owner_cluster_role;

    /* With the owner gone, gpucarve is being uninstalled, and a webhook that came back would block pods. */
    if (owner && !installation->owner_uid)
        json_array_clear(objects);
    JSON_FOREACH(object, owner ? objects : NULL)
        json_object_set_new(json_at(object, "metadata"), "ownerReferences",
                            json_build("[{s:s, s:s, s:s, s:s}]", "apiVersion", "rbac.authorization.k8s.io/v1",
                                       "kind", "ClusterRole", "name", owner, "uid", installation->owner_uid));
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

/* A Secret that is deleted or damaged gets the keyring back that it had, so that trust has no gap. */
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
                               installation->options->certificate_lifetime_s, &rotated, &err) == 0) {
        keep_secret(installation, &rotated, live);
    } else {
        log_error("%s", err.message);
        timer_set(installation->rotation, RETRY_MS);
    }
}

static void review_all(void *context)
{
    struct installation *installation = context;
    const json_t *live = json_object_iter_value(json_object_iter(object_sync_objects(installation->secret)));

    keep(installation, installation->classes, claim_device_classes(true));
    if (!object_sync_objects(installation->secret))
        return;
    adopt_certs(installation, live);
    rotate_when_due(installation, live);
    if (installation->certs.pem[GENERATION_CURRENT]) {
        CLEANUP_FREE char *bundle = cert_set_bundle(&installation->certs);

        keep(installation, installation->registration,
             json_build("[o]", registration_object(installation->options, bundle)));
    }
}

static void on_owner(json_t *owner, const struct error *failure, void *context)
{
    struct installation *installation = context;

    if (failure)
        log_warning("cannot read ClusterRole %s, the owner of the webhook and the classes: %s",
                    installation->options->owner_cluster_role, failure->message);
    if (!failure || failure->code == HTTP_NOTFOUND) {
        replace_string(&installation->owner_uid, json_string_at(owner, "metadata.uid"));
        review_all(installation);
    }
    installation->owner_failures = failure ? installation->owner_failures + 1 : 0;
    timer_set(installation->owner_timer,
              failure ? backoff_ms(installation->owner_failures, 500, OWNER_POLL_MS) : OWNER_POLL_MS);
}

static void ask_owner(void *context)
{
    struct installation *installation = context;
    CLEANUP_FREE char *path = kube_path("/apis/rbac.authorization.k8s.io/v1/clusterroles/%s",
                                        installation->options->owner_cluster_role);

    kube_call(installation->kube, KUBE_GET, path, NULL, on_owner, installation);
}

int installation_new(struct event_base *loop, struct kube *kube, const struct controller_options *options,
                     struct https_server *server, struct installation **out, struct error *err)
{
    CLEANUP_FREE char *secrets = kube_path("/api/v1/namespaces/%s/secrets", options->namespace);
    char *host;

    if (registration_host(options, &host, err) < 0)
        return -1;

    struct installation *made = *out =
        NEW(struct installation, .options = options, .kube = kube, .server = server, .host = host);

    made->rotation = timer_new(loop, review_all, made);
    made->secret = object_sync_new(loop, kube, secrets, SECRET_NAME, review_all, made);
    made->registration =
        object_sync_new(loop, kube, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
                        REGISTRATION_NAME, NULL, NULL);
    made->classes = object_sync_new(loop, kube, "/apis/resource.k8s.io/v1/deviceclasses", NULL, NULL, NULL);
    if (options->owner_cluster_role) {
        made->owner_timer = timer_new(loop, ask_owner, made);
        ask_owner(made);
    }
    return 0;
}

void installation_free(struct installation *installation)
{
    if (!installation)
        return;
    timer_free(installation->owner_timer);
    free(installation->owner_uid);
    object_sync_free(installation->secret);
    object_sync_free(installation->registration);
    object_sync_free(installation->classes);
    timer_free(installation->rotation);
    cert_set_clear(&installation->certs);
    free(installation->host);
    free(installation);
}

bool installation_settled(const struct installation *installation)
{
    return object_sync_settled(installation->secret) && object_sync_settled(installation->registration) &&
           object_sync_settled(installation->classes);
}
