/* The kubelet's device plugin API v1beta1, for one resource name. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "base/text.h"

struct device_plugin;

struct plugin_device {
    const char *id; /* at most 63 characters */
    bool healthy;
    int numa_node; /* below zero if it is not known */
};

/* The kubelet is about to pick `count` of `available` for a container, among them all of `required`. */
struct plugin_choice {
    strings available, required;
    size_t count;
};

/* The devices of one container. It holds until it is answered, even if the kubelet has gone. The API says
 * neither which pod they are for, nor when they are free again: see pod_resources.h. */
struct plugin_allocation {
    strings ids;
};

/* None may free the plugin. */
struct device_plugin_handlers {
    /* Adds the best `count` IDs to `out`, the required ones included. The kubelet takes it as a hint. */
    void (*prefer)(const struct plugin_choice *choice, strings *out, void *context);
    void (*allocate)(struct plugin_allocation *allocation, void *context);
    /* A container is about to start with devices that were allocated earlier, perhaps before a reboot. */
    void (*start)(struct plugin_allocation *allocation, void *context);
    /* The kubelet has taken the plugin, as it does again after it restarts. With a `refusal` it has not, or
     * cannot be reached; that is tried again, and the same refusal is not told twice in a row. */
    void (*registered)(const char *refusal, void *context);
    void *context;
};

/* Listens below `kubelet_dir`, and registers whenever the kubelet is not watching. */
int device_plugin_new(struct event_base *loop, const char *kubelet_dir, const char *resource,
                      const struct device_plugin_handlers *handlers, struct device_plugin **out,
                      struct error *err);
/* Removes the socket, and frees allocations that are unanswered. The kubelet then counts every device as
 * unhealthy, and drops the resource some minutes later. Takes NULL. */
void device_plugin_free(struct device_plugin *plugin);

/* All the devices of the resource, in place of the last list. The kubelet hears nothing before the first. */
void device_plugin_list(struct device_plugin *plugin, const struct plugin_device *devices, size_t count);

/* Each allocation gets exactly one of these, in its handler or later. `environment` holds "NAME=value". The
 * kubelet stores the answer, and uses it again when the container restarts. A failure fails the pod for
 * good. */
void device_plugin_succeed(struct plugin_allocation *allocation, const strings *cdi_ids,
                           const strings *environment);
void device_plugin_fail(struct plugin_allocation *allocation, const char *message);
/* A start gets this or device_plugin_fail. After a failure, or 30 s, the kubelet tries again later. */
void device_plugin_proceed(struct plugin_allocation *allocation);
