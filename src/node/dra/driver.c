#include "node/dra/driver.h"

#include "base/file.h"
#include "base/log.h"
#include "core/dra/claim.h"
#include "core/fabric/protocol.h"
#include "node/dra/claim_calls.h"
#include "node/dra/grant_gc.h"
#include "node/dra/reprepare.h"
#include "node/dra/resource_slices.h"
#include "node/reconcile.h"
#include "node/state/offer_status.h"

/* A pod that lands before the kubelet knows the plugin fails its prepare, and is not retried for a minute.
 * But a node with no kubelet yet should still show its offers. */
#define REGISTRATION_WAIT_MS 3000

struct dra_front {
    struct front front;
    struct node *node;
    struct dra_server *server;
    struct dra_calls *calls;
    struct probe *probe;
    struct publisher *publisher;
    struct collector *collector;
    struct rescue *rescue;
    struct cluster_features features;
    int64_t publish_from_ms;
};

static void on_prepare(struct dra_claim *claim, void *context)
{
    dra_calls_prepare(((struct dra_front *)context)->calls, claim);
}

static void on_unprepare(struct dra_claim *claim, void *context)
{
    dra_calls_unprepare(((struct dra_front *)context)->calls, claim);
}

static void on_registered(const char *refusal, void *context)
{
    struct dra_front *dra = context;

    if (refusal) {
        node_warn(dra->node, "RegistrationRefused", "the kubelet has refused the plugin: %s", refusal);
        return;
    }
    log_info("registered with the kubelet");
    dra->publish_from_ms = 0;
    review_now(dra->node);
}

static void on_learnt(const struct cluster_features *features, void *context)
{
    struct dra_front *dra = context;

    dra->features = *features;
    dra->front.overlap = features->layout != POOL_PLAIN;
    dra->front.ready = true;
    review_now(dra->node);
}

/* The kubelet shows health only for what pods hold. */
static void report_health(const struct dra_front *dra)
{
    CLEANUP(strings_clear) strings pools = {0};
    VEC(struct dra_health) devices = {0};

    VEC_FOREACH(steward, &dra->node->stewards)
        VEC_FOREACH(offer, &(*steward)->offers.list)
            if (offer->held) {
                const char *pool = *VEC_PUSH(&pools, pool_of_offer(dra->node->options->name, offer->name));

                VEC_PUSH(&devices, {pool, offer->name, offer_is_healthy(*steward, offer)});
            }
    dra_report_health(dra->server, devices.items, devices.count);
    VEC_FREE(&devices);
}

static void publish(struct front *front)
{
    struct dra_front *dra = (struct dra_front *)front;

    report_health(dra);
    if (now_ms() < dra->publish_from_ms)
        review_within(dra->node, dra->publish_from_ms - now_ms());
    else
        publisher_publish(dra->publisher, &dra->features);
}

static void dra_front_free(struct front *front)
{
    struct dra_front *dra = (struct dra_front *)front;

    rescue_free(dra->rescue);
    collector_free(dra->collector);
    publisher_free(dra->publisher);
    probe_free(dra->probe);
    dra_calls_free(dra->calls);
    dra_server_free(dra->server);
    free(dra);
}

/* Every kubelet keeps a socket there. If that folder cannot be seen, there may well be one. */
static bool may_have_kubelet(const struct node *node)
{
    CLEANUP_FREE char *folder = path_join(node->options->kubelet_dir, "pod-resources");
    CLEANUP_FREE char *socket = path_join(folder, "kubelet.sock");

    return !path_exists(folder) || path_exists(socket);
}

int dra_front_new(struct node *node, struct front **out, struct error *err)
{
    struct dra_front *dra =
        NEW(struct dra_front, .front = {.publish = publish, .free = dra_front_free}, .node = node);

    if (may_have_kubelet(node))
        dra->publish_from_ms = now_ms() + REGISTRATION_WAIT_MS;
    *out = &dra->front;
    dra->calls = dra_calls_new(node);
    if (dra_server_new(node->loop, node->options->kubelet_dir, DRIVER_NAME,
                       &(struct dra_handlers){on_prepare, on_unprepare, on_registered, dra}, &dra->server,
                       err) < 0)
        return -1;
    dra->probe = probe_new(node, on_learnt, dra);
    dra->publisher = publisher_new(node, dra->probe);
    dra->collector = collector_new(node);
    dra->rescue = rescue_new(node);
    return 0;
}
