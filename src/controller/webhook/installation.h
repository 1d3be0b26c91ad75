/* The objects by which gpucarve is part of a cluster: the Secret with the webhook's certificates, the
 * webhook's registration and the DeviceClasses. Any number of replicas may keep them at once. */
#pragma once

#include "controller/controller.h"
#include "controller/webhook/https_server.h"
#include "kube/client.h"

struct installation;

/* It gives `server` each certificate as it becomes the current one. All arguments must outlive it. */
int installation_new(struct event_base *loop, struct kube *kube, const struct controller_options *options,
                     struct https_server *server, struct installation **out, struct error *err);
/* For when the loop has stopped. Takes NULL. */
void installation_free(struct installation *installation);

/* Whether all of the objects are as they should be. */
bool installation_settled(const struct installation *installation);
