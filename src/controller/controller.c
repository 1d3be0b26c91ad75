#include "controller/controller.h"

#include "base/log.h"
#include "controller/loops/claim_templates.h"
#include "controller/loops/leader_loops.h"
#include "controller/webhook/installation.h"
#include "controller/webhook/webhook.h"
#include "controller/webhook/webhook_config.h"
#include "kube/version.h"

/* From Kubernetes 1.36 the scheduler tries cards in order. */
#define FIRST_MINOR_WITHOUT_WORKAROUNDS 36
#define VERSION_POLL_MS 300000

struct controller {
    struct event_base *loop;
    struct kube *kube;
    struct admission_options admission;
    struct timer *version_timer; /* NULL if the version does not matter */
    unsigned version_failures;
    bool options_known, has_been_ready;
    struct https_server *server;
    struct installation *installation;
    struct stock stock;
    struct sweeper *sweeper;
    struct webhook *webhook;
    struct duties *duties;
};

static void controller_clear(struct controller *controller)
{
    duties_free(controller->duties);
    webhook_free(controller->webhook);
    sweeper_free(controller->sweeper);
    stock_close(&controller->stock);
    installation_free(controller->installation);
    https_server_free(controller->server);
    timer_free(controller->version_timer);
    kube_free(controller->kube);
    loop_free(controller->loop);
}

static void on_version(json_t *reply, const struct error *failure, void *context)
{
    struct controller *controller = context;
    unsigned minor = kube_minor_version(reply);

    if (!minor) {
        log_warning("cannot learn the version of Kubernetes: %s",
                    failure ? failure->message : "it gave none");
        timer_set(controller->version_timer, backoff_ms(++controller->version_failures, 500, 30000));
        return;
    }

    bool workarounds = minor < FIRST_MINOR_WITHOUT_WORKAROUNDS;
    if (!controller->options_known || workarounds != controller->admission.claims.workarounds)
        log_info("Kubernetes is 1.%u, so the scheduler workarounds are %s", minor,
                 workarounds ? "on" : "off");
    controller->admission.claims.workarounds = workarounds;
    controller->options_known = true;
    controller->version_failures = 0;
    timer_set(controller->version_timer, VERSION_POLL_MS);
}

static void ask_version(void *context)
{
    struct controller *controller = context;

    kube_call(controller->kube, KUBE_GET, "/version", NULL, on_version, controller);
}

/* Once ready, it stays so: a replica can answer while an object is being put back. */
static void answer_readiness(struct controller *controller, struct evhttp_request *http)
{
    controller->has_been_ready |= controller->options_known && stock_is_known(&controller->stock) &&
                                  installation_settled(controller->installation);
    if (controller->has_been_ready)
        https_reply(http, HTTP_OK, "text/plain", "ok\n");
    else
        https_reply(http, HTTP_SERVUNAVAIL, "text/plain", "not yet in step with the API server\n");
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct controller *controller = context;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));

    if (streq(path, PATH_PODS))
        webhook_review_pod(controller->webhook, http);
    else if (streq(path, PATH_POD_UPDATES))
        webhook_review_pod_update(http);
    else if (streq(path, PATH_WORKLOADS))
        webhook_review_workload(controller->webhook, http);
    else if (streq(path, "/readyz"))
        answer_readiness(controller, http);
    else
        https_reply(http, HTTP_NOTFOUND, "text/plain", "there is no such path\n");
}

static void on_stock_change(void *context)
{
    struct controller *controller = context;

    sweeper_wake(controller->sweeper);
}

int controller_run(const struct controller_options *options, struct error *err)
{
    CLEANUP(controller_clear)
    struct controller self = {
        .loop = loop_new(),
        .admission.leave = &options->leave,
        .admission.tolerate = &options->tolerate,
        .admission.claims = {.workarounds = options->workarounds != WORKAROUNDS_OFF,
                             .flat = options->workarounds == WORKAROUNDS_OFF},
        .options_known = options->workarounds != WORKAROUNDS_AUTO,
    };

    if (kube_new(self.loop, options->kubeconfig, NULL, &self.kube, err) < 0 ||
        https_server_new(self.loop, options->listen, on_request, &self, &self.server, err) < 0 ||
        installation_new(self.loop, self.kube, options, self.server, &self.installation, err) < 0)
        return -1;
    if (!self.options_known) {
        self.version_timer = timer_new(self.loop, ask_version, &self);
        ask_version(&self);
    }
    self.sweeper = sweeper_new(self.loop, &self.stock, &self.admission.claims, 1000 * options->keep_unused_s);
    self.webhook = webhook_new(self.loop, self.kube, &self.stock, &self.admission);
    stock_open(&self.stock, self.kube, on_stock_change, &self);
    self.duties = duties_new(self.loop, self.kube, options);

    log_info("gpucarve " GPUCARVE_VERSION " controller listens on %s", options->listen);
    loop_run(self.loop);
    return 0;
}
