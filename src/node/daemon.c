#include "node/daemon.h"

#include "base/log.h"
#include "gpu/gpu.h"
#include "gpu/mps.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/health.h"
#include "node/cards/restore.h"
#include "node/device_plugin/driver.h"
#include "node/dra/driver.h"
#include "node/metrics/http_server.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/store.h"

struct daemon {
    struct node_env env;
    struct node_state node;
    struct node_reconciler reconciler;
    struct node_http *http;
};

static void daemon_clear(struct daemon *daemon)
{
    struct node_reconciler *parts = &daemon->reconciler;
    struct node_state *node = &daemon->node;
    struct node_env *env = &daemon->env;

    node_http_free(daemon->http);
    preparer_free(parts->preparer);
    if (parts->api)
        parts->api->free(parts->api);
    mps_watchdog_free(parts->mps_watchdog);
    policy_source_free(parts->policy);
    node_fabric_free(parts->fabric);
    node_object_free(parts->object);
    discovery_free(parts->discovery);
    node_reconciler_clear(parts);
    trigger_free(env->reconcile);
    gpu_free(env->gpu);
    mps_free(env->mps);
    kube_free(env->kube);

    while (node->cards.count)
        card_remove(node->cards.items[0]);
    VEC_FREE(&node->cards);
    grant_table_clear(&node->grants);
    fields_clear(history_fields, &node->history);
    free(node->driver.failure);
    cdi_specs_free(node->specs);
    store_free(env->store);
    loop_free(env->loop);
}

static int open_env(struct daemon *daemon, struct error *err)
{
    struct node_env *env = &daemon->env;

    if (kube_new(env->loop, env->options->kubeconfig, NULL, &env->kube, err) < 0 ||
        store_open(env, &env->store, err) < 0)
        return -1;
    env->gpu =
        gpu_new(env->loop, env->options->root.path, &(struct gpu_handlers){health_on_xid, &daemon->node});
    env->mps = mps_new(env->loop, env->options->run_dir);
    env->reconcile = trigger_new(env->loop, node_reconcile, &daemon->reconciler);
    return 0;
}

static int start_parts(struct daemon *daemon, struct error *err)
{
    struct node_reconciler *parts = &daemon->reconciler;
    struct node_state *node = parts->node = &daemon->node;
    const struct node_options *options = node->env->options;

    if (cdi_specs_new(node, &node->specs, err) < 0)
        return -1;
    parts->preparer = preparer_new(node);
    node->card_progressed = preparer_advance;
    node->progress_context = parts->preparer;
    restore_ledger(node);
    parts->mps_watchdog = mps_watchdog_new(node);
    parts->object = node_object_new(node->env);
    parts->fabric = node_fabric_new(node, parts->object);
    parts->policy = policy_source_new(node->env, parts->object);
    parts->discovery = discovery_new(node);
    node_reconciler_init(parts);

    struct metrics_sources sources = {node, preparer_stats(parts->preparer), parts->mps_watchdog};

    if (options->listen && node_http_new(&sources, &daemon->http, err) < 0)
        return -1;
    if (!options->device_plugin)
        return dra_driver_new(node, parts->preparer, parts->object, parts->fabric, &parts->api, err);
    parts->api = plugin_driver_new(node, parts->preparer);
    return 0;
}

int node_run(const struct node_options *options, struct error *err)
{
    CLEANUP(daemon_clear) struct daemon daemon = {.env = {.options = options, .loop = loop_new()}};

    daemon.node.env = &daemon.env;
    if (open_env(&daemon, err) < 0 || start_parts(&daemon, err) < 0)
        return -1;
    log_info("gpucarve " GPUCARVE_VERSION " serves node %s from the driver root %s", options->name,
             options->root.path);
    loop_run(daemon.env.loop);
    return 0;
}
