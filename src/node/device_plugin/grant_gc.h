/* The device plugin API does not say which pod gets a device, or when it ends. So this checks the ledger
 * against the kubelet's pod resources API: it learns which pod has each grant, rebuilds grants that were
 * lost, and removes those whose pods have ended. */
#pragma once

#include "node/cards/prepare.h"

struct plugin_gc;

struct plugin_gc *plugin_gc_new(struct node_state *node, struct preparer *preparer);
/* Takes NULL. */
void plugin_gc_free(struct plugin_gc *gc);

/* The kubelet has just allocated or started that grant, so a round that is under way is out of date. */
void plugin_gc_touch(struct plugin_gc *gc, const char *uid);
/* Forgets which pod has the grant, since the kubelet has allocated its devices again. */
void plugin_gc_clear_pod(struct plugin_gc *gc, struct grant *grant);
