/* The node's side of `gpucarve uninstall`: withdraw all offers, and put each card back as gpucarve found it.
 * It is a change of config like any other, so it waits for a card's pods to end. */
#pragma once

#include "node/control/fabric.h"

/* Early in a reconcile. If the Node asks for an uninstall, sets each card's wanted config and returns true.
 */
bool uninstall_decide(struct node_state *node, const struct node_object *object,
                      const struct node_fabric *fabric);
/* Late in such a reconcile: the value of UNINSTALL_STATE_ANNOTATION. */
char *uninstall_report(struct node_state *node, const struct node_fabric *fabric);
