/* Keeps the objects that make gpucarve part of a cluster: the Secret with the webhook's certificates, the
 * MutatingWebhookConfiguration and the DeviceClasses. Every replica does this, so that none waits for a
 * leader. */
#pragma once

#include "controller/runtime/runtime.h"
#include "controller/webhook/https_server.h"

/* What it reads from the cache. */
#define INSTALLATION_READS                                                                                   \
    (KIND_BIT(KIND_SECRET) | KIND_BIT(KIND_WEBHOOK_CONFIG) | KIND_BIT(KIND_DEVICE_CLASS) |                   \
     KIND_BIT(KIND_QUOTA))

struct installation;

/* It gives `server` each certificate as that becomes the current one. */
int installation_new(struct runtime *runtime, struct https_server *server, struct installation **out,
                     struct error *err);
/* For when the event loop has stopped. Takes NULL. */
void installation_free(struct installation *installation);

/* Call it when the owner, or a kind that it reads, has changed. */
void installation_reconcile(struct installation *installation);
/* Whether each of the objects has been as it should be. It stays true while one is being restored. */
bool installation_is_complete(const struct installation *installation);
