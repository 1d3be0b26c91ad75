/* An exec credential plugin: a program named in a kubeconfig that prints a token or a client certificate. */
#pragma once

#include "base/loop.h"
#include "kube/config.h"

struct plugin;

/* It keeps the token, certificate and key of `config` up to date. `done` runs from the loop at the end of
 * each run, with NULL on success. */
struct plugin *plugin_new(struct event_base *loop, struct kube_config *config,
                          void (*done)(const struct error *failure, void *context), void *context);
/* Takes NULL. */
void plugin_free(struct plugin *plugin);

/* Whether the credentials can be used. If not, the program is now running. */
bool plugin_ready(struct plugin *plugin);
/* The server has refused the credentials. */
void plugin_expire(struct plugin *plugin);
