/* What the node daemon knows of its node: the grants, the cards, the driver, and how much of that is
 * published. This is data only; the modules that act on it are in the folders above. */
#pragma once

#include "core/offer/share_orders.h"
#include "node/state/env.h"
#include "node/state/grant_table.h"

struct driver_state {
    bool discovered;        /* discovery has run once, whether or not it succeeded */
    char *failure;          /* why the driver does not work, or NULL */
    bool lacks_mps;         /* the driver is installed without its MPS programs */
    bool closed_for_drain;  /* a drain has finished, so NVML is opened only for work on other cards */
    bool closed_for_detach; /* a fabric card is being detached, so NVML stays closed */
};

/* node/state/hook_files.h keeps this. */
struct hook_state {
    bool ready;
    int64_t retry_at; /* after a failure, else 0 */
};

/* Each reconcile makes a new revision of the node's offers. */
struct publish_state {
    bool overlap;       /* the cluster accepts offers that overlap */
    unsigned revision;  /* the current one; 0 before the first reconcile */
    unsigned published; /* the newest that the cluster has */
    unsigned awaited;   /* the newest whose publication some module is waiting for */
};

/* The exact shares that claims have ordered from this node. node/dra/order_watch.h keeps them. */
struct order_state {
    share_orders list;
    bool awaited; /* they have yet to be listed, so offers that claims hold may be missing */
};

/* When the node daemon last ran here, as far as the state directory shows. */
enum last_run {
    LAST_RUN_UNKNOWN,
    LAST_RUN_THIS_BOOT,
    LAST_RUN_EARLIER_BOOT,
};

struct node_state {
    const struct node_env *env;
    enum last_run last_run;
    struct grant_table grants;
    VEC(struct card_state *) cards; /* by index */
    struct history history;
    struct driver_state driver;
    struct hook_state hook;
    struct publish_state publish;
    struct order_state orders;
    strings reserved; /* the devices that the planner keeps for pods that wait */
    struct cdi_specs *specs;

    /* Called after each step that a card's reconciler takes, so that prepares can go on. */
    void (*card_progressed)(void *context);
    void *progress_context;
};

/* Returns the current revision, and has a reconcile run once the cluster has it. */
unsigned node_await_publication(struct node_state *node);
/* Called by the kubelet API when the cluster has the offers of that revision. */
void node_mark_published(struct node_state *node, unsigned revision);

/* The kernel's ID of this boot, or NULL. */
char *node_boot_id(const struct node_state *node);

/* Also sets `last_run`. */
void node_load_history(struct node_state *node);
/* Logs a failure. */
void node_save_history(struct node_state *node);
