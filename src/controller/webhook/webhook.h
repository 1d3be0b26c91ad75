/* Answers the API server's AdmissionReviews. It writes nothing to the cluster, since it cannot tell who
 * calls. */
#pragma once

#include "controller/runtime/runtime.h"
#include "controller/webhook/https_server.h"

/* What it reads from the cache. */
#define WEBHOOK_READS                                                                                        \
    (KIND_BIT(KIND_CLAIM) | KIND_BIT(KIND_RESOURCE_SLICE) | KIND_BIT(KIND_LIMIT_RANGE) |                     \
     KIND_BIT(KIND_DEVICE_CLASS))

struct webhook;

struct webhook *webhook_new(struct runtime *runtime);
/* For when the event loop has stopped, and before the server is freed. Takes NULL. */
void webhook_free(struct webhook *webhook);

/* Answers the request, at once or later. Returns false, and does not answer, if `path` is no webhook's. */
bool webhook_handle(struct webhook *webhook, const char *path, struct evhttp_request *http);
