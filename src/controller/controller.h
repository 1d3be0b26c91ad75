/* The controller: the webhook, and all that it keeps in the cluster. */
#pragma once

#include "controller/loops/fabric.h"
#include "controller/loops/placeholders.h"

enum workarounds {
    WORKAROUNDS_AUTO, /* on before Kubernetes 1.36 */
    WORKAROUNDS_ON,
    WORKAROUNDS_OFF, /* and claims do without subrequests wherever they can, as Kueue needs */
};

struct controller_options {
    const char *kubeconfig; /* or NULL */
    const char *namespace;
    const char *listen;
    const char *url, *service;      /* by which the API server calls; exactly one is set */
    const char *owner_cluster_role; /* or NULL */
    strings leave, tolerate;
    enum workarounds workarounds;
    int64_t certificate_lifetime_s, keep_unused_s;

    struct fabric_options fabric;
    struct placeholder_options placeholders;
    int64_t lease_ms;
};

/* Runs until SIGTERM or SIGINT. It fails only at the start. */
int controller_run(const struct controller_options *options, struct error *err);
