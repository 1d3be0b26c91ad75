/* The node's side of `gpucarve uninstall`: withdraw all offers, and put each card back as gpucarve found it.
 * It is a change of config like any other, so it waits for a card's pods to end. */
#pragma once

#include "node/control/fabric.h"

/* The value of UNINSTALL_ANNOTATION, or NULL if the Node does not ask for an uninstall. */
const char *uninstall_request(const struct node_object *object);
/* Early in every reconcile. If an uninstall is `requested`, sets each card's wanted config. `allows_reset`
 * has the policy's allowReset by UUID, and may be NULL. A card that it lacks keeps its last setting. */
void uninstall_decide(struct node_state *node, bool requested, const struct node_fabric *fabric,
                      const json_t *allows_reset);
/* Late in a reconcile with a request: the value of UNINSTALL_STATE_ANNOTATION. */
char *uninstall_report(struct node_state *node, const struct node_fabric *fabric, const char *request);
