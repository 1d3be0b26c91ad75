/* The webhook: it answers the API server's AdmissionReviews. */
#pragma once

#include "controller/runtime/template_cache.h"
#include "controller/webhook/https_server.h"
#include "core/admission/admission.h"

struct webhook;

/* The pointers must outlive it. */
struct webhook *webhook_new(struct event_base *loop, struct kube *kube, const struct stock *stock,
                            const struct admission_options *options);
/* For when the loop has stopped, and before the server is freed. Takes NULL. */
void webhook_free(struct webhook *webhook);

/* Rewrites a pod, and answers once all that it needs exists. */
void webhook_review_pod(struct webhook *webhook, struct evhttp_request *http);
/* Lets a rewritten pod's manifest be applied again. */
void webhook_review_pod_update(struct evhttp_request *http);
/* Refuses a workload whose pods would be refused, and changes nothing. */
void webhook_review_workload(struct webhook *webhook, struct evhttp_request *http);
