#include "node/dra/feature_probe.h"

#include "base/log.h"
#include "kube/version.h"

#define VERSION_POLL_MS 60000

struct feature_probe {
    const struct node_env *env;
    void (*done)(const struct cluster_features *features, void *context);
    void *context;
    struct timer *timer;
    char *version; /* that `features` were learnt from */
    struct cluster_features features;
    bool running;
    unsigned failures;
};

static void try_layout(struct feature_probe *probe, enum pool_layout layout);

static void end(struct feature_probe *probe, const struct error *failure)
{
    probe->running = false;
    probe->failures = failure ? probe->failures + 1 : 0;
    timer_set(probe->timer, failure ? backoff_ms(probe->failures, 200, 10000) : VERSION_POLL_MS);
    if (failure)
        log_warning("cannot learn what the API server supports: %s%s", failure->message,
                    failure->code == HTTP_STATUS_NOT_FOUND
                        ? "; without resource.k8s.io/v1, run with --api device-plugin"
                        : "");
}

static void on_dry_run(json_t *reply, const struct error *failure, void *context)
{
    struct feature_probe *probe = context;

    if (failure && failure->code == HTTP_STATUS_UNPROCESSABLE && probe->features.layout == POOL_SPLIT) {
        try_layout(probe, POOL_COMBINED);
        return;
    }
    end(probe, failure);
    if (failure) {
        free(TAKE(probe->version));
        return;
    }
    /* With the feature gate off, the API server accepts either layout and silently drops the counters. */
    if (!json_at(json_array_get(json_at(reply, "spec.devices"), 0), "consumesCounters")) {
        probe->features.layout = POOL_PLAIN;
        node_warn(
            probe->env, "NoSharedCounters",
            "this cluster has the feature gate DRAPartitionableDevices off, so offers may not overlap: no "
            "slices are cut on demand and no MPS shares stand beside a whole card, and a request for a size "
            "takes a "
            "whole card. To get them, turn the gate on in the API server and the scheduler, and restart "
            "gpucarve");
    }
    probe->done(&probe->features, probe->context);
}

static void try_layout(struct feature_probe *probe, enum pool_layout layout)
{
    probe->features.layout = layout;
    kube_call(probe->env->kube, KUBE_POST, "/apis/resource.k8s.io/v1/resourceslices?dryRun=All",
              pool_probe(probe->env->options->name, layout), on_dry_run, probe);
}

static void on_version(json_t *reply, const struct error *failure, void *context)
{
    struct feature_probe *probe = context;
    const char *binary = json_string_at(reply, "gitVersion");
    CLEANUP_FREE char *version = xasprintf("%s as 1.%u", binary ? binary : "", kube_minor_version(reply));

    if (failure || streq(version, probe->version)) {
        end(probe, failure);
        return;
    }
    replace_string(&probe->version, version);
    try_layout(probe, POOL_SPLIT);
}

static void start(void *context)
{
    struct feature_probe *probe = context;

    probe->running = true;
    kube_call(probe->env->kube, KUBE_GET, "/version", NULL, on_version, probe);
}

struct feature_probe *feature_probe_new(const struct node_env *env,
                                        void (*done)(const struct cluster_features *features, void *context),
                                        void *context)
{
    struct feature_probe *probe = NEW(struct feature_probe, .env = env, .done = done, .context = context);

    probe->timer = timer_new(env->loop, start, probe);
    start(probe);
    return probe;
}

void feature_probe_free(struct feature_probe *probe)
{
    if (!probe)
        return;
    timer_free(probe->timer);
    free(probe->version);
    free(probe);
}

void feature_probe_repeat(struct feature_probe *probe)
{
    if (probe->running)
        return;
    free(TAKE(probe->version));
    timer_set_by(probe->timer, 1000);
}
