/* Holds the ledger against the kubelet's pod resources: learns which pod has each grant, rebuilds grants that
 * were lost, and collects those whose pods have ended. */
#pragma once

#include "node/daemon.h"

struct plugin_gc;

struct plugin_gc *plugin_gc_new(struct node *node);
/* Takes NULL. */
void plugin_gc_free(struct plugin_gc *gc);

/* The kubelet has just spoken of that grant, which outdates all that was known of it. */
void plugin_gc_touch(struct plugin_gc *gc, const char *uid);
/* Says that no pod is known to have the grant. */
void plugin_gc_clear_pod(struct plugin_gc *gc, struct grant *grant);
