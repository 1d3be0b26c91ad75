/* Decides whether claims get the workarounds for the scheduler before Kubernetes 1.36. With
 * --workarounds=auto it polls the API server's version, so that an upgrade of the cluster takes effect
 * without a restart. */
#pragma once

#include "controller/runtime/options.h"
#include "core/dra/claim.h"
#include "kube/client.h"

struct workaround_poll;

/* Keeps `*claims` up to date. */
struct workaround_poll *workaround_poll_new(struct event_base *loop, struct kube *kube,
                                            enum workarounds setting, struct claim_options *claims);
/* For when the event loop has stopped. Takes NULL. */
void workaround_poll_free(struct workaround_poll *poll);

/* False until the first answer, if one is needed. */
bool workaround_poll_has_decided(const struct workaround_poll *poll);
