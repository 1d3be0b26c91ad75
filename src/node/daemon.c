#include "node/daemon.h"

#include "base/log.h"
#include "gpu/gpu.h"
#include "gpu/mps.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/container_limits.h"
#include "node/cards/health.h"
#include "node/cards/restore.h"
#include "node/control/usage_watch.h"
#include "node/device_plugin/driver.h"
#include "node/dra/driver.h"
#include "node/metrics/http_server.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/hook_files.h"
#include "node/state/store.h"

#include <sys/stat.h>

struct daemon {

    struct node_env env;
    struct node_state node;
    struct node_reconciler reconciler;
    struct node_http *http;
    struct container_limits *limits;
    struct usage_watch *usage;
    struct timer *mount_check;
    const char *dead_mount; /* set when the daemon has to exit */
};

/* In a pod these directories are hostPath mounts. If one is removed on the host, the mount keeps pointing at
 * the removed directory, in which nothing can be created. Only a new container gets a new mount. */
static void check_mounts(void *context)
{
    struct daemon *daemon = context;
    const struct node_options *options = daemon->env.options;
    const char *directories[] = {options->run_dir, options->state_dir, options->cdi_dir};
    struct stat status;

    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (stat(directories[i], &status) == 0 && status.st_nlink == 0) {
            daemon->dead_mount = directories[i];
            event_base_loopbreak(daemon->env.loop);
        }
    timer_set(daemon->mount_check, options->poll_ms);
}

static void daemon_clear(struct daemon *daemon)
{
    struct node_reconciler *parts = &daemon->reconciler;
    struct node_state *node = &daemon->node;
    struct node_env *env = &daemon->env;

    timer_free(daemon->mount_check);
    node_http_free(daemon->http);
    usage_watch_free(daemon->usage);
    container_limits_free(daemon->limits);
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
    strings_clear(&node->reserved);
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
    hook_files_update(node);
    parts->mps_watchdog = mps_watchdog_new(node);
    parts->object = node_object_new(node->env);
    parts->fabric = node_fabric_new(node, parts->object);
    parts->policy = policy_source_new(node->env, parts->object);
    parts->discovery = discovery_new(node);
    node_reconciler_init(parts);
    daemon->usage = usage_watch_new(node);
    if (container_limits_new(node, &daemon->limits, err) < 0)
        return -1;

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
    daemon.mount_check = timer_new(daemon.env.loop, check_mounts, &daemon);
    timer_set(daemon.mount_check, options->poll_ms);
    loop_run(daemon.env.loop);
    if (daemon.dead_mount)
        return error_set(err, "%s was removed on the host; exiting, so that a new container mounts it again",
                         daemon.dead_mount);
    return 0;
}
