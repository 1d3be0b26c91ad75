#include "node/daemon.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/gpu.h"
#include "gpu/mps.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/discovery.h"
#include "node/cards/health.h"
#include "node/cards/mps_watchdog.h"
#include "node/cards/prepare.h"
#include "node/cards/restore.h"
#include "node/control/fabric.h"
#include "node/control/node_object.h"
#include "node/control/policy_source.h"
#include "node/device_plugin/driver.h"
#include "node/dra/driver.h"
#include "node/metrics/http_server.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "node/state/store.h"

struct card_state *node_find_card(const struct node *node, const char *uuid)
{
    VEC_FOREACH(state, &node->cards)
        if (streq((*state)->record.card.uuid, uuid))
            return *state;
    return NULL;
}

struct grant *node_grant(const struct node *node, const char *uid)
{
    VEC_FOREACH(grant, &node->grants)
        if (streq((*grant)->uid, uid))
            return *grant;
    return NULL;
}

struct catalog node_catalog(const struct node *node)
{
    struct catalog catalog = {.driver_version = node->history.driver_version,
                              .cuda_version = node->history.cuda_version};

    VEC_FOREACH(each, &node->cards) {
        const struct card_state *state = *each;

        if (!state->record.config.excluded)
            VEC_PUSH(&catalog.listings, {&state->record.card, &state->record.config, &state->offers});
    }
    return catalog;
}

void catalog_clear(struct catalog *catalog)
{
    VEC_FREE(&catalog->listings);
}

void node_warn(const struct node *node, const char *reason, const char *format, ...)
{
    /* As the kubelet does, so that `kubectl describe node` finds it before the node's UID is known. */
    struct event_subject subject = {.kind = "Node", .name = node->options->name, .uid = node->options->name};
    CLEANUP(text_clear) struct text message = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);
    log_warning("%s", message.data);
    kube_event(node->kube, node->options->name, &subject, true, reason, message.data);
}

void node_notify_pods(const struct node *node, const struct grant *grant, bool warning, const char *reason,
                      const char *message)
{
    VEC_FOREACH(pod, &grant->pods)
        kube_event(node->kube, node->options->name,
                   &(struct event_subject){"Pod", grant->namespace, pod->name, pod->uid}, warning, reason,
                   message);
}

static void node_clear(struct node *node)
{
    node_http_free(node->server);
    preparer_free(node->preparer);
    if (node->api)
        node->api->free(node->api);
    mps_watchdog_free(node->mps_watchdog);
    review_free(node->review);
    policy_source_free(node->policy);
    node_fabric_free(node->fabric);
    node_object_free(node->object);
    discovery_free(node->discovery);
    cdi_specs_free(node->specs);
    gpu_free(node->gpu);
    mps_free(node->mps);
    kube_free(node->kube);

    VEC_FOREACH(state, &node->cards)
        card_reconciler_remove(*state);
    VEC_FREE(&node->cards);
    VEC_FOREACH(grant, &node->grants) {
        grant_clear(*grant);
        free(*grant);
    }
    VEC_FREE(&node->grants);
    strings_clear(&node->lost_grants);
    fields_clear(history_fields, &node->history);
    store_free(node->store);
    free(node->no_driver);
    loop_free(node->loop);
}

int node_run(const struct node_options *options, struct error *err)
{
    CLEANUP(node_clear) struct node node = {.options = options, .loop = loop_new()};

    if (kube_new(node.loop, options->kubeconfig, NULL, &node.kube, err) < 0 ||
        store_open(&node, &node.store, err) < 0 || cdi_specs_new(&node, &node.specs, err) < 0)
        return -1;

    node.gpu = gpu_new(node.loop, options->root.path, &(struct gpu_handlers){health_on_xid, &node});
    node.mps = mps_new(node.loop, options->run_dir);
    node.review = review_new(&node);
    node.preparer = preparer_new(&node);
    restore_ledger(&node);
    node.mps_watchdog = mps_watchdog_new(&node);
    node.fabric = node_fabric_new(&node);
    node.policy = policy_source_new(&node);
    node.object = node_object_new(&node);
    node.discovery = discovery_new(&node);

    if (options->listen && node_http_new(&node, &node.server, err) < 0)
        return -1;
    if ((options->device_plugin ? plugin_driver_new : dra_driver_new)(&node, &node.api, err) < 0)
        return -1;

    log_info("gpucarve " GPUCARVE_VERSION " serves node %s from the driver root %s", options->name,
             options->root.path);
    loop_run(node.loop);
    return 0;
}
