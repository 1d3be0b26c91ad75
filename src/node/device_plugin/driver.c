/* Allocate only enters a grant in the ledger, since a failure there fails the pod for good. The hardware is
 * waited for before each start of the container, which the kubelet retries, and announces after a reboot too.
 */
#include "node/device_plugin/driver.h"

#include "base/log.h"
#include "core/device_plugin/devices.h"
#include "core/ledger/grant.h"
#include "node/cards/prepare.h"
#include "node/device_plugin/grant_gc.h"
#include "node/device_plugin/kubelet_watch.h"
#include "node/reconcile.h"
#include "node/state/cdi_specs.h"
#include "rpc/device_plugin.h"

#define RETRY_MS 5000

/* The plugin for one resource name. */
struct outlet {
    struct plugin_front *front;
    char *resource;
    struct device_plugin *plugin;
    bool registered;
    unsigned starts; /* that are open */
};

struct plugin_front {
    struct front front;
    struct node *node;
    struct plugin_collector *collector;
    struct lookout *lookout;
    VEC(struct outlet *) outlets;
};

struct start {
    struct outlet *outlet;
    struct plugin_allocation *allocation;
};

static void on_prefer(const struct plugin_choice *choice, strings *out, void *context)
{
    const struct outlet *outlet = context;
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(outlet->front->node);
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&catalog);

    kubelet_devices_prefer(&list, &choice->available, &choice->required, choice->count, out);
}

static int enter(struct plugin_front *front, const strings *ids, strings *cdi_ids, struct error *err)
{
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(front->node);
    CLEANUP(grant_clear) struct grant grant = {0};

    if (plugin_grant(&catalog, ids, false, &grant, err) < 0)
        return -1;
    VEC_FOREACH(piece, &grant.pieces)
        VEC_PUSH(cdi_ids, spec_device_id(&grant, piece->offer));
    plugin_collector_touch(front->collector, grant.uid);

    struct grant *earlier = node_grant(front->node, grant.uid);

    if (!earlier)
        return prepare_adopt(front->node, &grant, err);
    plugin_collector_disown(front->collector, earlier);
    return 0;
}

static void on_allocate(struct plugin_allocation *allocation, void *context)
{
    struct outlet *outlet = context;
    CLEANUP(strings_clear) strings cdi_ids = {0};
    int64_t began_us = now_us();
    ERROR(err);

    if (enter(outlet->front, &allocation->ids, &cdi_ids, &err) == 0) {
        device_plugin_succeed(allocation, &cdi_ids, &(strings){0});
        return;
    }

    CLEANUP_FREE char *message = one_line(err.message);

    log_warning("cannot allocate %s: %s", outlet->resource, message);
    histogram_observe(&outlet->front->node->prepares, now_us() - began_us);
    outlet->front->node->failed_prepares++;
    device_plugin_fail(allocation, message);
}

static int admit(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    return plugin_grant(catalog, &((struct start *)context)->allocation->ids, true, out, err);
}

static void on_prepared(UNUSED const struct grant *grant, const struct error *failure, void *context)
{
    CLEANUP_FREE struct start *start = context;

    start->outlet->starts--;
    if (failure) {
        log_warning("cannot prepare %s: %s", start->outlet->resource, failure->message);
        device_plugin_fail(start->allocation, failure->message);
    } else {
        device_plugin_proceed(start->allocation);
    }
}

static void on_start(struct plugin_allocation *allocation, void *context)
{
    struct outlet *outlet = context;
    CLEANUP_FREE char *uid = plugin_grant_uid(&allocation->ids);

    outlet->starts++;
    plugin_collector_touch(outlet->front->collector, uid);
    prepare(outlet->front->node, uid, admit, on_prepared, NEW(struct start, outlet, allocation));
}

static void on_registered(const char *refusal, void *context)
{
    struct outlet *outlet = context;

    outlet->registered = !refusal;
    if (refusal)
        log_warning("cannot register %s with the kubelet: %s", outlet->resource, refusal);
    else
        log_info("registered %s with the kubelet", outlet->resource);
    review_now(outlet->front->node);
}

static void outlet_free(struct outlet *outlet)
{
    device_plugin_free(outlet->plugin);
    free(outlet->resource);
    free(outlet);
}

static int ensure_outlet(struct plugin_front *front, const char *resource, struct error *err)
{
    VEC_FOREACH(outlet, &front->outlets)
        if (streq((*outlet)->resource, resource))
            return 0;

    struct outlet *outlet = NEW(struct outlet, .front = front, .resource = xstrdup(resource));
    struct device_plugin_handlers handlers = {on_prefer, on_allocate, on_start, on_registered, outlet};

    if (device_plugin_new(front->node->loop, front->node->options->kubelet_dir, resource, &handlers,
                          &outlet->plugin, err) < 0) {
        outlet_free(outlet);
        return -1;
    }
    VEC_PUSH(&front->outlets, outlet);
    return 0;
}

static bool is_open(const struct node *node, const kubelet_devices *list, const struct kubelet_device *device)
{
    VEC_FOREACH(grant, &node->grants)
        if (grant_holds_unseen(*grant, list, device))
            return false;
    return !device->offer->closed;
}

/* To call a device unhealthy is the only way to close it. Returns whether there is any. */
static bool list_devices(const struct outlet *outlet, const kubelet_devices *list)
{
    VEC(struct plugin_device) devices = {0};

    VEC_FOREACH(device, list)
        if (streq(device->offer->resource_name, outlet->resource))
            VEC_PUSH(&devices, {device->id, is_open(outlet->front->node, list, device),
                                device->listing.card->numa_node});
    device_plugin_list(outlet->plugin, devices.items, devices.count);
    free(devices.items);
    return devices.count;
}

static void publish(struct front *base)
{
    struct plugin_front *front = (struct plugin_front *)base;
    struct node *node = front->node;
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&catalog);
    bool complete = true;
    ERROR(err);

    VEC_FOREACH(device, &list)
        if (complete && ensure_outlet(front, device->offer->resource_name, &err) < 0) {
            log_error("%s", err.message);
            review_within(node, RETRY_MS);
            complete = false;
        }
    for (size_t i = front->outlets.count; i-- > 0;) {
        struct outlet *outlet = front->outlets.items[i];

        if (list_devices(outlet, &list) || outlet->starts) {
            complete &= outlet->registered;
            continue;
        }
        log_info("%s is no longer served", outlet->resource);
        outlet_free(outlet);
        VEC_REMOVE(&front->outlets, &front->outlets.items[i]);
    }
    if (complete)
        review_published(node, node->revision);
}

/* The new kubelet has removed the sockets, and new outlets register at once. */
static void on_new_kubelet(void *context)
{
    struct plugin_front *front = context;

    for (size_t i = front->outlets.count; i-- > 0;)
        if (!front->outlets.items[i]->starts) {
            outlet_free(front->outlets.items[i]);
            VEC_REMOVE(&front->outlets, &front->outlets.items[i]);
        }
    review_now(front->node);
}

static void plugin_front_free(struct front *base)
{
    struct plugin_front *front = (struct plugin_front *)base;

    lookout_free(front->lookout);
    plugin_collector_free(front->collector);
    VEC_FOREACH(outlet, &front->outlets)
        outlet_free(*outlet);
    VEC_FREE(&front->outlets);
    free(front);
}

int plugin_front_new(struct node *node, struct front **out, UNUSED struct error *err)
{
    struct plugin_front *front =
        NEW(struct plugin_front, .front = {publish, plugin_front_free, .ready = true}, .node = node);

    front->collector = plugin_collector_new(node);
    front->lookout = lookout_new(node->loop, node->options->kubelet_dir, on_new_kubelet, front);
    *out = &front->front;
    return 0;
}
