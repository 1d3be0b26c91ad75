#include "node/dra/order_watch.h"

#include "core/api/plan.h"
#include "kube/informer.h"
#include "kube/path.h"
#include "node/state/exact_offers.h"
#include "node/state/offer_status.h"

/* No device has a longer name. */
#define DEVICE_NAME_MAX 63

struct order_watch {
    struct node_state *node;
    struct informer *informer;
    struct timer *read; /* lets the events that arrive together be read at once */
    json_t *claims;     /* the summaries that the node's orders point into */
};

static void add_device(json_t *devices, const char *node, const char *name)
{
    if (node && name && strlen(name) <= DEVICE_NAME_MAX && json_array_size(devices) < CLAIM_PIECES_MAX)
        json_array_append_new(devices,
                              json_build("{s:o,s:s}", "node", json_digest_printed(node), "name", name));
}

/* Once a claim is allocated, only its allocation counts: a tenant can edit the plan, but not the status. */
static json_t *summarise(json_t *claim)
{
    json_t *allocation = json_at(claim, "status.allocation"), *devices = json_array();
    json_auto_t *plan = allocation ? NULL : claim_plan(claim);

    JSON_FOREACH(result, json_at(allocation, "devices.results"))
        if (streq(json_string_at(result, "driver"), DRIVER_NAME))
            add_device(devices, json_string_at(result, "pool"), json_string_at(result, "device"));
    JSON_FOREACH(name, json_at(plan, "devices"))
        add_device(devices, json_string_at(plan, "node"), json_string_value(name));
    return json_build("{s:{s:O?,s:O?},s:b,s:o}", "metadata", "name", json_at(claim, "metadata.name"),
                      "namespace", json_at(claim, "metadata.namespace"), "allocated", allocation != NULL,
                      "devices", devices);
}

static void forget_orders(struct order_watch *watch)
{
    VEC_FREE(&watch->node->orders.list);
    json_decref(TAKE(watch->claims));
}

static void read_orders(void *context)
{
    struct order_watch *watch = context;
    struct node_state *node = watch->node;
    json_auto_t *this_node = json_digest_printed(node->env->options->name);
    const char *key;
    json_t *claim;

    forget_orders(watch);
    watch->claims = json_array();
    json_object_foreach(informer_objects(watch->informer), key, claim) {
        json_array_append(watch->claims, claim);
        JSON_FOREACH(device, json_at(claim, "devices"))
            if (json_equal(json_at(device, "node"), this_node))
                VEC_PUSH(&node->orders.list, {.name = json_string_at(device, "name"),
                                              .namespace = json_string_at(claim, "metadata.namespace"),
                                              .taken = json_true_at(claim, "allocated")});
    }
    VEC_FOREACH(state, &node->cards)
        if (card_takes_share_orders(*state))
            offer_status_update(*state);
    if (TAKE(node->orders.awaited))
        trigger_now(node->env->reconcile);
}

static void on_changed(void *context)
{
    timer_set_by(((struct order_watch *)context)->read, 0);
}

static void start(struct order_watch *watch)
{
    const struct node_env *env = watch->node->env;
    CLEANUP_FREE char *label = plan_node_label(env->options->name);
    CLEANUP_FREE char *path =
        kube_path("/apis/resource.k8s.io/v1/resourceclaims?labelSelector=" KEY_SHARE_ORDER "=%s", label);

    watch->node->orders.awaited = true;
    watch->informer =
        informer_new(env->kube, path, &(struct informer_handlers){summarise, on_changed, watch});
}

static void stop(struct order_watch *watch)
{
    informer_free(TAKE(watch->informer));
    timer_cancel(watch->read);
    forget_orders(watch);
    watch->node->orders.awaited = false;
}

void order_watch_update(struct order_watch *watch)
{
    bool needed = false;

    VEC_FOREACH(state, &watch->node->cards)
        needed |= card_takes_share_orders(*state);
    if (!needed)
        stop(watch);
    else if (!watch->informer)
        start(watch);
}

struct order_watch *order_watch_new(struct node_state *node)
{
    struct order_watch *watch = NEW(struct order_watch, .node = node);

    watch->read = timer_new(node->env->loop, read_orders, watch);
    node->orders.awaited = true;
    return watch;
}

void order_watch_free(struct order_watch *watch)
{
    if (!watch)
        return;
    stop(watch);
    timer_free(watch->read);
    free(watch);
}
