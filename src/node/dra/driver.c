#include "node/dra/driver.h"

#include "base/file.h"
#include "base/log.h"
#include "core/dra/claim.h"
#include "core/fabric/protocol.h"
#include "node/dra/claim_calls.h"
#include "node/dra/grant_gc.h"
#include "node/dra/grant_rebuild.h"
#include "node/dra/order_watch.h"
#include "node/dra/reprepare.h"
#include "node/dra/resource_slices.h"
#include "node/state/offer_status.h"

/* The first offers wait this long for the kubelet to register the plugin. A pod that arrives before then
 * fails its prepare, and is not retried for a minute. But a node with no kubelet yet should still show its
 * offers. */
#define REGISTRATION_WAIT_MS 3000

struct dra_driver {
    struct kubelet_api api;
    struct node_state *node;
    struct dra_server *server;
    struct claim_calls *calls;
    struct feature_probe *probe;
    struct publisher *publisher;
    struct order_watch *orders;
    struct grant_rebuild *rebuild;
    struct grant_gc *gc;
    struct reprepare *reprepare;
    struct cluster_features features;
    bool probed;
    int64_t publish_from_ms;
};

static void on_prepare(struct dra_claim *claim, void *context)
{
    claim_calls_prepare(((struct dra_driver *)context)->calls, claim);
}

static void on_unprepare(struct dra_claim *claim, void *context)
{
    claim_calls_unprepare(((struct dra_driver *)context)->calls, claim);
}

static void on_registered(const char *refusal, void *context)
{
    struct dra_driver *dra = context;

    if (refusal) {
        node_warn(dra->node->env, "RegistrationRefused", "the kubelet has refused the plugin: %s", refusal);
        return;
    }
    log_info("registered with the kubelet");
    dra->publish_from_ms = 0;
    trigger_now(dra->node->env->reconcile);
}

static void update_ready(void *context)
{
    struct dra_driver *dra = context;

    dra->api.ready = dra->probed && !dra->node->grants.unverified;
    trigger_now(dra->node->env->reconcile);
}

static void on_probed(const struct cluster_features *features, void *context)
{
    struct dra_driver *dra = context;

    dra->features = *features;
    dra->node->publish.overlap = features->layout != POOL_PLAIN;
    dra->probed = true;
    update_ready(dra);
}

/* The kubelet shows health only for what pods hold. */
static void report_health(const struct dra_driver *dra)
{
    CLEANUP(strings_clear) strings pools = {0};
    VEC(struct dra_health) devices = {0};

    VEC_FOREACH(state, &dra->node->cards)
        VEC_FOREACH(offer, &(*state)->offers.list)
            if (offer->held) {
                const char *pool =
                    *VEC_PUSH(&pools, pool_of_offer(dra->node->env->options->name, offer->name));

                VEC_PUSH(&devices, {pool, offer->name, offer_is_healthy(*state, offer)});
            }
    dra_report_health(dra->server, devices.items, devices.count);
    VEC_FREE(&devices);
}

static void publish(struct kubelet_api *api)
{
    struct dra_driver *dra = (struct dra_driver *)api;

    order_watch_update(dra->orders);
    if (grant_rebuild_advance(dra->rebuild))
        return;
    report_health(dra);
    if (now_ms() < dra->publish_from_ms)
        trigger_within(dra->node->env->reconcile, dra->publish_from_ms - now_ms());
    else
        publisher_publish(dra->publisher, &dra->features);
}

static void dra_driver_free(struct kubelet_api *api)
{
    struct dra_driver *dra = (struct dra_driver *)api;

    reprepare_free(dra->reprepare);
    grant_gc_free(dra->gc);
    grant_rebuild_free(dra->rebuild);
    order_watch_free(dra->orders);
    publisher_free(dra->publisher);
    feature_probe_free(dra->probe);
    claim_calls_free(dra->calls);
    dra_server_free(dra->server);
    free(dra);
}

/* Every kubelet keeps a socket in pod-resources. If that folder is not visible, assume that there is a
 * kubelet. */
static bool may_have_kubelet(const struct node_state *node)
{
    CLEANUP_FREE char *folder = path_join(node->env->options->kubelet_dir, "pod-resources");
    CLEANUP_FREE char *socket = path_join(folder, "kubelet.sock");

    return !path_exists(folder) || path_exists(socket);
}

int dra_driver_new(struct node_state *node, struct preparer *preparer, const struct node_object *object,
                   const struct node_fabric *fabric, struct kubelet_api **out, struct error *err)
{
    struct dra_driver *dra =
        NEW(struct dra_driver, .api = {.publish = publish, .free = dra_driver_free}, .node = node);

    if (may_have_kubelet(node))
        dra->publish_from_ms = now_ms() + REGISTRATION_WAIT_MS;
    *out = &dra->api;
    dra->calls = claim_calls_new(node, preparer);
    if (dra_server_new(node->env->loop, node->env->options->kubelet_dir, DRIVER_NAME,
                       &(struct dra_handlers){on_prepare, on_unprepare, on_registered, dra}, &dra->server,
                       err) < 0)
        return -1;
    dra->probe = feature_probe_new(node->env, on_probed, dra);
    dra->publisher = publisher_new(node, object, fabric, dra->probe);
    dra->orders = order_watch_new(node);
    dra->reprepare = reprepare_new(node, preparer);
    dra->rebuild = grant_rebuild_new(node, update_ready, dra);
    dra->gc = grant_gc_new(node, preparer, dra->reprepare);
    return 0;
}
