/* Holds the ledger against the kubelet's pod resources: learns which pod has each grant, rebuilds grants that
 * were lost, and collects those whose pods have ended. */
#pragma once

#include "node/daemon.h"

struct plugin_collector;

struct plugin_collector *plugin_collector_new(struct node *node);
/* Takes NULL. */
void plugin_collector_free(struct plugin_collector *collector);

/* The kubelet has just spoken of that grant, which outdates all that was known of it. */
void plugin_collector_touch(struct plugin_collector *collector, const char *uid);
/* Says that no pod is known to have the grant. */
void plugin_collector_disown(struct plugin_collector *collector, struct grant *grant);
