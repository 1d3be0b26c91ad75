/* An exec credential plugin: a program named in a kubeconfig that prints a token or a client certificate. */
#pragma once

#include "base/loop.h"
#include "kube/config.h"

struct exec_credential;

/* It keeps the token, certificate and key of `config` up to date. `done` runs from the loop at the end of
 * each run, with NULL on success. */
struct exec_credential *exec_credential_new(struct event_base *loop, struct kube_config *config,
                                            void (*done)(const struct error *failure, void *context),
                                            void *context);
/* Takes NULL. */
void exec_credential_free(struct exec_credential *plugin);

/* Whether the credentials can be used. If not, the program is now running. */
bool exec_credential_ready(struct exec_credential *plugin);
/* The server has refused the credentials. */
void exec_credential_expire(struct exec_credential *plugin);
