/* The kubelet's side of DRA v1: registration, and the calls to prepare and unprepare claims. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "base/text.h"

struct dra_server;

/* One claim of a call. It holds until it is answered, even if the kubelet has gone. The call is answered when
 * all its claims are. */
struct dra_claim {
    const char *namespace, *name, *uid;
};

struct dra_device {
    const char *request; /* a container gets the device if it names this request, or the whole claim */
    const char *pool, *name;
    const char *cdi_id;
};

struct dra_handlers {
    void (*prepare)(struct dra_claim *claim, void *context);
    void (*unprepare)(struct dra_claim *claim, void *context);
    /* The kubelet has registered the plugin, or with a `refusal` has not. It runs again after the kubelet
     * restarts. */
    void (*registered)(const char *refusal, void *context);
    void *context;
};

/* Listens below `kubelet_dir`, and listens again if a socket is removed. */
int dra_server_new(struct event_base *loop, const char *kubelet_dir, const char *driver,
                   const struct dra_handlers *handlers, struct dra_server **out, struct error *err);
/* Removes the sockets, and frees claims that are unanswered. Takes NULL. */
void dra_server_free(struct dra_server *server);

/* Each claim gets exactly one of these, in its handler or later. Unprepare succeeds with no devices. */
void dra_succeed(struct dra_claim *claim, const struct dra_device *devices, size_t count);
void dra_fail(struct dra_claim *claim, const char *message);

struct dra_health {
    const char *pool, *name;
    bool healthy;
};

/* The health of every device, for the kubelet to show in the status of pods. It is resent as the kubelet
 * needs. */
void dra_report_health(struct dra_server *server, const struct dra_health *devices, size_t count);
