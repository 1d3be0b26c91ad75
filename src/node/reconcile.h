/* The node-wide reconcile pass. From the cards, the policy and the ledger it decides each card's config, its
 * offers and the node's labels, and writes to the cluster what has changed. Modules ask for it through the
 * trigger in `struct node_env`. */
#pragma once

#include "node/cards/mps_watchdog.h"
#include "node/cards/prepare.h"
#include "node/control/drain.h"
#include "node/control/fabric.h"
#include "node/control/kubelet_api.h"
#include "node/control/policy_source.h"

struct node_reconciler {
    /* The parts that the pass drives. The daemon makes and frees them. */
    struct node_state *node;
    struct discovery *discovery;
    struct preparer *preparer;
    struct mps_watchdog *mps_watchdog;
    struct node_object *object;
    struct policy_source *policy;
    struct node_fabric *fabric;
    struct kubelet_api *api;

    struct drain drain;
    char *machine;       /* the DMI product name, for a label */
    unsigned started_at; /* the first revision at which every card was as its config says, or 0 */
};

/* Call it once the parts are set; `api` may be set later. */
void node_reconciler_init(struct node_reconciler *reconciler);
void node_reconciler_clear(struct node_reconciler *reconciler);

/* Runs one pass. `context` is the node_reconciler. */
void node_reconcile(void *context);
