/* Where the API server is and who we are to it. */
#pragma once

#include "base/json.h"

/* A token, certificate or key. It is given inline, or as a file that may be replaced while we run. */
struct source {
    char *text;
    char *file;
};

struct kube_config {
    char *server;   /* an https URL */
    char *tls_name; /* the name in its certificate, if that is not the URL's host */
    bool insecure;
    struct source authority; /* PEM; with neither, the system's */
    char *namespace;
    struct source token, certificate, key;
    json_t *plugin;         /* the user's `exec` entry, or NULL */
    json_t *plugin_cluster; /* what the plugin is told of the cluster, if it asks */
};

void kube_config_clear(struct kube_config *config);

/* Brings `text` up to date with the file, if there is one. On failure the old text stays. */
int source_refresh(struct source *source, struct error *err);
