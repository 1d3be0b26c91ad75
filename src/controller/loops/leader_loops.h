/* What only one of the replicas does: the fabric, and placeholders. */
#pragma once

#include "controller/controller.h"

struct duties;

/* NULL if the options ask for neither. Then there is no election. */
struct duties *duties_new(struct event_base *loop, struct kube *kube,
                          const struct controller_options *options);
/* For when the loop has stopped. It runs the loop to give up the Lease. Takes NULL. */
void duties_free(struct duties *duties);
