/* `gpucarve node`: what its parts have in common.
 *
 *   discovery, node_object, policy_source   learn what there is and what is wanted
 *   review                                  decides each card's plan and offers
 *   a front (DRA or device plugin)          publishes the offers, and takes the kubelet's calls
 *   prepare                                 changes the ledger
 *   steward                                 brings one card to what the ledger says */
#pragma once

#include "base/histogram.h"
#include "core/card/xid.h"
#include "core/dra/device.h"
#include "core/ledger/ledger.h"
#include "gpu/driver_root.h"
#include "kube/event.h"

struct node_options {
    const char *name, *kubeconfig;
    struct driver_root root;
    const char *policy, *policy_dir, *mig_config;
    const char *kubelet_dir, *cdi_dir, *run_dir, *state_dir;
    const char *hook;   /* the host's path of nvidia-cdi-hook, or NULL */
    const char *listen; /* for metrics and probes, or NULL */
    const char *workarounds;
    bool device_plugin, ignore_nvlink_state;
    unsigned gpudirect; /* bits of `enum gpudirect` */
    struct xid_overrides xids;
    int64_t poll_ms, collect_ms, fault_hold_ms;
};

/* The API through which pods get their pieces. Each kind starts with this struct. */
struct kubelet_api {
    /* The offers may have changed. Once the cluster has them, it raises the node's `published`. */
    void (*publish)(struct kubelet_api *api);
    void (*free)(struct kubelet_api *api);
    bool ready;   /* `overlap` is known, and the kubelet can be served */
    bool overlap; /* offers may overlap */
};

struct node {
    const struct node_options *options;
    struct event_base *loop;
    struct kube *kube;
    struct gpu *gpu;
    struct mps *mps;
    struct store *store;

    struct history history;
    VEC(struct card_state *) cards; /* by index */
    VEC(struct grant *) grants;
    strings lost_grants; /* UIDs of claims that were prepared, and whose grants are being rebuilt */

    bool discovered;    /* discovery has run once, whatever came of it */
    char *no_driver;    /* why it failed, if it did */
    bool lacks_mps;     /* the driver is installed without its MPS programs */
    bool let_go;        /* a drain has ended, so NVML is opened only for work on other cards */
    bool hands_off;     /* a card is being detached, so NVML stays closed */
    unsigned revision;  /* counts reviews */
    unsigned published; /* the last review whose offers the cluster has */

    int64_t kubelet_misled_at; /* when a grant may last have gone without its knowing */

    struct histogram prepares, unprepares;
    uint64_t failed_prepares, failed_unprepares;

    struct discovery *discovery;
    struct node_object *object;
    struct node_fabric *fabric;
    struct policy_source *policy;
    struct review *review;
    struct preparer *preparer;
    struct cdi_specs *specs;
    struct mps_watchdog *mps_watchdog;
    struct node_http *server;
    struct kubelet_api *api;
};

/* Serves until it is told to stop. */
int node_run(const struct node_options *options, struct error *err);

/* Each gives NULL if there is none. */
struct card_state *node_find_card(const struct node *node, const char *uuid);
struct grant *node_grant(const struct node *node, const char *uid);

/* The cards that have offers. It holds until the loop next runs. */
struct catalog node_catalog(const struct node *node);
void catalog_clear(struct catalog *catalog);

/* Logs a warning, and raises it as an event of the node. */
void node_warn(const struct node *node, const char *reason, const char *format, ...) PRINTF(3, 4);
/* Raises an event of each pod of a grant. */
void node_notify_pods(const struct node *node, const struct grant *grant, bool warning, const char *reason,
                      const char *message);
