#include "controller/controller.h"

#include "base/http.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "controller/loops/loop_table.h"
#include "controller/readiness.h"
#include "controller/runtime/loop_runner.h"
#include "controller/webhook/installation.h"
#include "controller/webhook/webhook.h"

struct controller {
    struct runtime runtime;
    struct https_server *server;
    struct http_server *metrics_server;
    struct installation *installation;
    struct webhook *webhook;
    struct loop_runner *loops;
};

static void controller_clear(struct controller *controller)
{
    struct runtime *runtime = &controller->runtime;

    /* Giving up the Lease runs the event loop once more, so all but the loops must outlast it. */
    loop_runner_free(TAKE(controller->loops));
    leader_free(runtime->leader);
    webhook_free(controller->webhook);
    installation_free(controller->installation);
    https_server_free(controller->server);
    http_server_free(controller->metrics_server);
    cluster_cache_free(runtime->cache);
    workaround_poll_free(runtime->workarounds);
    owner_free(runtime->owner);
    controller_metrics_clear(&runtime->metrics);
    kube_free(runtime->kube);
    loop_free(runtime->event_loop);
}

static void on_request(struct evhttp_request *http, void *context)
{
    struct controller *controller = context;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));

    if (streq(path, "/readyz")) {
        CLEANUP(text_clear) struct text reason = {0};
        bool ready = controller_is_ready(&controller->runtime, controller->installation, &reason);

        https_reply(http, ready ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain", reason.data);
    } else if (!webhook_handle(controller->webhook, path, http)) {
        https_reply(http, HTTP_NOTFOUND, "text/plain", "there is no such path\n");
    }
}

static void on_scrape(struct evhttp_request *http, void *context)
{
    const struct runtime *runtime = context;
    CLEANUP_FREE char *page =
        controller_metrics_page(&runtime->metrics, runtime->cache, leader_leads(runtime->leader));

    https_reply(http, HTTP_OK, PROMETHEUS_CONTENT_TYPE, page);
}

static void on_cache_changed(enum api_kind kind, void *context)
{
    struct controller *controller = context;

    if (INSTALLATION_READS & KIND_BIT(kind))
        installation_reconcile(controller->installation);
    loop_runner_notify(controller->loops, kind);
}

static void on_owner_changed(void *context)
{
    installation_reconcile(((struct controller *)context)->installation);
}

static void on_leader_changed(void *context)
{
    loop_runner_restart(((struct controller *)context)->loops);
}

static bool may_lead(void *context)
{
    return !controller_is_stale(&((struct controller *)context)->runtime);
}

static kind_set watched_kinds(const struct controller_options *options)
{
    kind_set watched = loop_runner_reads(control_loops, options) | WEBHOOK_READS;

    return watched | INSTALLATION_READS;
}

int controller_run(const struct controller_options *options, struct error *err)
{
    CLEANUP(controller_clear)
    struct controller self = {.runtime = {.options = options, .event_loop = loop_new()}};
    struct runtime *runtime = &self.runtime;
    struct event_base *loop = runtime->event_loop;

    if (kube_new(loop, options->kubeconfig, NULL, &runtime->kube, err) < 0 ||
        https_server_new(loop, options->listen, on_request, &self, &self.server, err) < 0 ||
        installation_new(runtime, self.server, &self.installation, err) < 0 ||
        (options->metrics_listen &&
         http_server_new(loop, options->metrics_listen, &self.metrics_server, err) < 0))
        return -1;
    if (self.metrics_server)
        http_server_route(self.metrics_server, "/metrics", on_scrape, runtime);

    runtime->cache =
        cluster_cache_new(runtime->kube, options, watched_kinds(options), on_cache_changed, &self);
    runtime->owner = owner_new(loop, runtime->kube, options->owner_cluster_role, on_owner_changed, &self);
    runtime->workarounds =
        workaround_poll_new(loop, runtime->kube, options->workarounds, &runtime->claim_options);
    runtime->leader = leader_new(loop, runtime->kube, options, runtime->owner,
                                 &(struct leader_handlers){may_lead, on_leader_changed, &self});
    self.webhook = webhook_new(runtime);
    self.loops = loop_runner_new(runtime, control_loops);

    log_info("gpucarve " GPUCARVE_VERSION " controller listens on %s", options->listen);
    loop_run(loop);
    return 0;
}
