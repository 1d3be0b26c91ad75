#include "node/device_plugin/driver.h"

#include "base/log.h"
#include "core/device_plugin/devices.h"
#include "core/ledger/grant.h"
#include "node/cards/ledger_edit.h"
#include "node/device_plugin/grant_gc.h"
#include "node/device_plugin/kubelet_watch.h"
#include "node/state/cdi_devices.h"
#include "rpc/device_plugin.h"

#define RETRY_MS 5000

/* The plugin for one resource name. */
struct resource_plugin {
    struct plugin_driver *driver;
    char *resource;
    struct device_plugin *plugin;
    bool registered;
    unsigned starts; /* PreStartContainer calls that are open */
};

struct plugin_driver {
    struct kubelet_api api;
    struct node_state *node;
    struct preparer *preparer;
    struct plugin_gc *gc;
    struct kubelet_watch *watch;
    VEC(struct resource_plugin *) plugins;
};

struct start {
    struct resource_plugin *served;
    struct plugin_allocation *allocation;
};

static void on_prefer(const struct plugin_choice *choice, strings *out, void *context)
{
    const struct resource_plugin *served = context;
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(served->driver->node);
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&catalog);

    kubelet_devices_prefer(&list, &choice->available, &choice->required, choice->count, out);
}

static int allocate(struct plugin_driver *driver, const strings *ids, strings *cdi_ids, struct error *err)
{
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(driver->node);
    CLEANUP(grant_clear) struct grant grant = {0};

    if (plugin_grant(&catalog, ids, false, &grant, err) < 0)
        return -1;
    VEC_FOREACH(piece, &grant.pieces)
        VEC_PUSH(cdi_ids, cdi_device_id(&grant, piece->offer));
    plugin_gc_touch(driver->gc, grant.uid);

    struct grant *earlier = grant_table_find(&driver->node->grants, grant.uid);

    if (!earlier)
        return ledger_adopt(driver->node, &grant, err);
    plugin_gc_clear_pod(driver->gc, earlier);
    return 0;
}

static void on_allocate(struct plugin_allocation *allocation, void *context)
{
    struct resource_plugin *served = context;
    CLEANUP(strings_clear) strings cdi_ids = {0};
    int64_t began_us = now_us();
    ERROR(err);

    if (allocate(served->driver, &allocation->ids, &cdi_ids, &err) == 0) {
        device_plugin_succeed(allocation, &cdi_ids, &(strings){0});
        return;
    }

    CLEANUP_FREE char *message = one_line(err.message);

    log_warning("cannot allocate %s: %s", served->resource, message);
    preparer_count_failure(served->driver->preparer, began_us);
    device_plugin_fail(allocation, message);
}

static int make_grant(const struct catalog *catalog, struct grant *out, void *context, struct error *err)
{
    return plugin_grant(catalog, &((struct start *)context)->allocation->ids, true, out, err);
}

static void on_prepared(UNUSED const struct grant *grant, const struct error *failure, void *context)
{
    CLEANUP_FREE struct start *start = context;

    start->served->starts--;
    if (failure) {
        log_warning("cannot prepare %s: %s", start->served->resource, failure->message);
        device_plugin_fail(start->allocation, failure->message);
    } else {
        device_plugin_proceed(start->allocation);
    }
}

static void on_start(struct plugin_allocation *allocation, void *context)
{
    struct resource_plugin *served = context;
    CLEANUP_FREE char *uid = plugin_grant_uid(&allocation->ids);

    served->starts++;
    plugin_gc_touch(served->driver->gc, uid);
    prepare(served->driver->preparer, uid, make_grant, on_prepared, NEW(struct start, served, allocation));
}

static void on_registered(const char *refusal, void *context)
{
    struct resource_plugin *served = context;

    served->registered = !refusal;
    if (refusal)
        log_warning("cannot register %s with the kubelet: %s", served->resource, refusal);
    else
        log_info("registered %s with the kubelet", served->resource);
    trigger_now(served->driver->node->env->reconcile);
}

static void resource_plugin_free(struct resource_plugin *served)
{
    device_plugin_free(served->plugin);
    free(served->resource);
    free(served);
}

static int ensure_plugin(struct plugin_driver *driver, const char *resource, struct error *err)
{
    VEC_FOREACH(served, &driver->plugins)
        if (streq((*served)->resource, resource))
            return 0;

    struct resource_plugin *served =
        NEW(struct resource_plugin, .driver = driver, .resource = xstrdup(resource));
    struct device_plugin_handlers handlers = {on_prefer, on_allocate, on_start, on_registered, served};

    if (device_plugin_new(driver->node->env->loop, driver->node->env->options->kubelet_dir, resource,
                          &handlers, &served->plugin, err) < 0) {
        resource_plugin_free(served);
        return -1;
    }
    VEC_PUSH(&driver->plugins, served);
    return 0;
}

static bool is_open(const struct node_state *node, const kubelet_devices *list,
                    const struct kubelet_device *device)
{
    VEC_FOREACH(grant, &node->grants.list)
        if (grant_holds_unknown_to_kubelet(*grant, list, device))
            return false;
    return !device->offer->closed;
}

/* This API can close a device only by calling it unhealthy. Returns whether the plugin has any device. */
static bool list_devices(const struct resource_plugin *served, const kubelet_devices *list)
{
    VEC(struct plugin_device) devices = {0};

    VEC_FOREACH(device, list)
        if (streq(device->offer->resource_name, served->resource))
            VEC_PUSH(&devices, {device->id, is_open(served->driver->node, list, device),
                                device->listing.card->numa_node});
    device_plugin_list(served->plugin, devices.items, devices.count);
    free(devices.items);
    return devices.count;
}

static void publish(struct kubelet_api *base)
{
    struct plugin_driver *driver = (struct plugin_driver *)base;
    struct node_state *node = driver->node;
    CLEANUP(catalog_clear) struct catalog catalog = node_catalog(node);
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(&catalog);
    bool complete = true;
    ERROR(err);

    VEC_FOREACH(device, &list)
        if (complete && ensure_plugin(driver, device->offer->resource_name, &err) < 0) {
            log_error("%s", err.message);
            trigger_within(node->env->reconcile, RETRY_MS);
            complete = false;
        }
    for (size_t i = driver->plugins.count; i-- > 0;) {
        struct resource_plugin *served = driver->plugins.items[i];

        if (list_devices(served, &list) || served->starts) {
            complete &= served->registered;
            continue;
        }
        log_info("%s is no longer served", served->resource);
        resource_plugin_free(served);
        VEC_REMOVE(&driver->plugins, &driver->plugins.items[i]);
    }
    if (complete)
        node_mark_published(node, node->publish.revision);
}

/* A new kubelet has removed the sockets. The next reconcile makes new plugins, which register at once. */
static void on_new_kubelet(void *context)
{
    struct plugin_driver *driver = context;

    for (size_t i = driver->plugins.count; i-- > 0;)
        if (!driver->plugins.items[i]->starts) {
            resource_plugin_free(driver->plugins.items[i]);
            VEC_REMOVE(&driver->plugins, &driver->plugins.items[i]);
        }
    trigger_now(driver->node->env->reconcile);
}

static void plugin_driver_free(struct kubelet_api *base)
{
    struct plugin_driver *driver = (struct plugin_driver *)base;

    kubelet_watch_free(driver->watch);
    plugin_gc_free(driver->gc);
    VEC_FOREACH(served, &driver->plugins)
        resource_plugin_free(*served);
    VEC_FREE(&driver->plugins);
    free(driver);
}

struct kubelet_api *plugin_driver_new(struct node_state *node, struct preparer *preparer)
{
    struct plugin_driver *driver =
        NEW(struct plugin_driver, .api = {publish, plugin_driver_free, .ready = true}, .node = node,
            .preparer = preparer);

    driver->gc = plugin_gc_new(node, preparer);
    driver->watch =
        kubelet_watch_new(node->env->loop, node->env->options->kubelet_dir, on_new_kubelet, driver);
    return &driver->api;
}
