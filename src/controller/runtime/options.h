/* The controller's settings, as cli/controller.c reads them from the command line. */
#pragma once

#include "core/admission/peers.h"
#include "core/eviction/policy.h"
#include "core/fabric/state_machine.h"
#include "core/reconcile/placeholders.h"
#include "core/request/annotations.h"

/* The objects that the controller keeps under a fixed name. */
#define REGISTRATION_NAME "gpucarve" /* the MutatingWebhookConfiguration */
#define SECRET_NAME "gpucarve-webhook"
#define LEASE_NAME "gpucarve-controller"

enum workarounds {
    WORKAROUNDS_AUTO, /* on before Kubernetes 1.36 */
    WORKAROUNDS_ON,
    WORKAROUNDS_OFF, /* and claims have no subrequests where they can do without, as Kueue needs */
};

struct fabric_options {
    const char *program;   /* NULL if the site has no fabric */
    struct policy *policy; /* or NULL */
    struct fabric_times times;
    int64_t poll_ms;
};

struct controller_options {
    const char *kubeconfig; /* or NULL */
    const char *namespace;
    const char *listen;
    const char *metrics_listen;     /* or NULL */
    const char *url, *service;      /* by which the API server calls; exactly one is set */
    const char *owner_cluster_role; /* or NULL */
    json_t *namespace_selector;     /* or NULL, for all namespaces */
    strings leave, tolerate;
    struct peer_settings peers;
    enum workarounds workarounds;
    enum placement_mode placement;
    int64_t certificate_lifetime_s, keep_unused_s, lease_ms;

    struct eviction_policy eviction;
    struct fabric_options fabric;
    struct placeholder_options placeholders;
};
