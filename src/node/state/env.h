/* What every part of the node daemon runs on: the command line's options, the event loop, the clients of the
 * outside world, and Kubernetes events. */
#pragma once

#include "core/card/xid.h"
#include "core/ledger/ledger.h"
#include "gpu/driver_root.h"
#include "kube/event.h"
#include "node/state/trigger.h"

struct node_options {
    const char *name, *kubeconfig;
    struct driver_root root;
    const char *policy, *policy_dir, *mig_config;
    const char *kubelet_dir, *cdi_dir, *run_dir, *state_dir;
    const char *hook;   /* the host's path of nvidia-cdi-hook, or NULL */
    const char *listen; /* for metrics and probes, or NULL */
    const char *workarounds;
    bool device_plugin, ignore_nvlink_state, no_container_limits, evict_overuse;
    unsigned gpudirect; /* bits of `enum gpudirect` */
    struct xid_overrides xids;
    int64_t poll_ms, collect_ms, fault_hold_ms, stuck_pod_watch_ms, usage_ms;
};

struct node_env {
    const struct node_options *options;
    struct event_base *loop;
    struct kube *kube;
    struct gpu *gpu;
    struct mps *mps;
    struct store *store;
    struct trigger *reconcile; /* runs the node-wide pass of node/reconcile.h */
};

/* Logs a warning, and raises it as an event of the Node. */
void node_warn(const struct node_env *env, const char *reason, const char *format, ...) PRINTF(3, 4);
/* Raises an event of each pod of a grant. */
void node_notify_pods(const struct node_env *env, const struct grant *grant, bool warning, const char *reason,
                      const char *message);
