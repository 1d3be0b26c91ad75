#include "cli/command.h"

#include "base/file.h"
#include "node/daemon.h"

#include <unistd.h>

#define SECONDS_MAX 86400
/* NVML keeps its samples of work only for a short time. */
#define USAGE_SECONDS_MAX 60

static struct node_options options = {
    .root.path = "/",
    .kubelet_dir = "/var/lib/kubelet",
    .cdi_dir = "/var/run/cdi",
    .run_dir = "/run/gpucarve",
    .state_dir = "/var/lib/gpucarve",
    .workarounds = "auto",
};
static const char *api = "dra", *overuse = "warn", *usage_interval = "5";
static const char *poll_interval = "2", *collect_interval = "30", *fault_hold = "600",
                  *stuck_pod_watch = "300";
static strings fatal_xids, ignored_xids, gpudirect;

static int read_seconds(const char *option, const char *text, unsigned most, int64_t *ms, struct error *err)
{
    uint64_t seconds;

    if (!parse_unsigned(text, most, &seconds) || !seconds)
        return error_set(err, "--%s is \"%s\", and must be a number of seconds from 1 to %u", option, text,
                         most);
    *ms = (int64_t)seconds * 1000;
    return 0;
}

/* Paths go into CDI specs and to the kubelet, which have working directories of their own. */
static int make_absolute(strings *kept, struct error *err)
{
    const char **paths[] = {&options.root.path, &options.root.host_path, &options.kubelet_dir,
                            &options.run_dir, &options.state_dir};
    CLEANUP_FREE char *here = getcwd(NULL, 0);

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (**paths[i] == '/')
            continue;
        if (!here)
            return error_errno(err, "cannot find %s", *paths[i]);
        *paths[i] = *VEC_PUSH(kept, path_join(here, *paths[i]));
    }
    return 0;
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(strings_clear) strings kept = {0};

    if (!is_plain_name(options.name))
        return error_set(err, "\"%s\" cannot be the name of a node", options.name);
    if (!options.root.host_path)
        options.root.host_path = options.root.path;
    options.device_plugin = streq(api, "device-plugin");
    options.evict_overuse = streq(overuse, "evict");
    if (make_absolute(&kept, err) < 0 ||
        read_seconds("poll-interval", poll_interval, SECONDS_MAX, &options.poll_ms, err) < 0 ||
        read_seconds("collect-interval", collect_interval, SECONDS_MAX, &options.collect_ms, err) < 0 ||
        read_seconds("fault-hold", fault_hold, SECONDS_MAX, &options.fault_hold_ms, err) < 0 ||
        read_seconds("stuck-pod-watch", stuck_pod_watch, SECONDS_MAX, &options.stuck_pod_watch_ms, err) < 0 ||
        read_seconds("usage-interval", usage_interval, USAGE_SECONDS_MAX, &options.usage_ms, err) < 0 ||
        gpudirect_parse(&gpudirect, &options.gpudirect, err) < 0 ||
        xid_overrides_parse(&fatal_xids, &ignored_xids, &options.xids, err) < 0)
        return -1;

    int result = node_run(&options, err);

    xid_overrides_clear(&options.xids);
    return result;
}

const struct command node_command = {
    .name = "node",
    .summary = "Offer this node's cards to Kubernetes, and cut the pieces that pods get",
    .examples = "gpucarve node --node-name gpu-1 --kubeconfig /etc/gpucarve/kubeconfig\n"
                "gpucarve node --node-name gpu-1 --driver-root /run/nvidia/driver --policy policy.yaml\n",
    .options =
        (const struct cli_option[]){
            {"node-name", "NAME", "This node's name in the cluster", .text = &options.name, .required = true},
            {"kubeconfig", "FILE", "In place of the pod's service account", .text = &options.kubeconfig},
            {"driver-root", "DIR", "Where NVIDIA's driver is installed", .text = &options.root.path},
            {"host-driver-root", "DIR", "The same as the host sees it, if that differs",
             .text = &options.root.host_path},
            {"policy", "FILE", "The policy; changes to it apply at once", .text = &options.policy},
            {"policy-dir", "DIR", "Policies by the label nvidia.com/device-plugin.config",
             .text = &options.policy_dir},
            {"mig-config", "FILE", "mig-parted's layouts, for the label nvidia.com/mig.config",
             .text = &options.mig_config},
            {"api", "API", "How the kubelet is served", .text = &api,
             .choices = (const char *const[]){"dra", "device-plugin", NULL}},
            {"workarounds", "WHEN", "Publish free room, so that the scheduler refuses quickly; auto means on",
             .text = &options.workarounds, .choices = (const char *const[]){"auto", "on", "off", NULL}},
            {"hook", "FILE", "The host's nvidia-cdi-hook, for ldconfig and CUDA compatibility",
             .text = &options.hook},
            {"gpudirect", "NAME,...", "Also give containers these: gdrcopy, storage, rdma",
             .list = &gpudirect},
            {"ignore-nvlink-state", NULL, "Offer cards that Fabric Manager has not registered yet",
             .flag = &options.ignore_nvlink_state},
            {"overuse", "warn|evict", "For a pod whose processes together pass its size", .text = &overuse,
             .choices = (const char *const[]){"warn", "evict", NULL}},
            {"no-container-limits", NULL,
             "Limit memory for each process even on driver 615, and run no hook for it",
             .flag = &options.no_container_limits},
            {"usage-interval", "SECONDS", "Between checks for pods that pass their size or are idle",
             .text = &usage_interval},
            {"fatal-xids", "N,...", "Xids that close a card, whatever the catalogue says",
             .list = &fatal_xids},
            {"ignored-xids", "N,...", "Xids that never do", .list = &ignored_xids},
            {"fault-hold", "SECONDS", "How long a fault lasts that the driver does not show",
             .text = &fault_hold},
            {"poll-interval", "SECONDS", "Between checks for outside changes", .text = &poll_interval},
            {"collect-interval", "SECONDS", "Between checks for claims that have vanished",
             .text = &collect_interval},
            {"stuck-pod-watch", "SECONDS", "How long after a start to check for pods that lack a CDI spec",
             .text = &stuck_pod_watch},
            {"metrics-listen", "ADDRESS:PORT", "Serve /metrics, /healthz and /readyz",
             .text = &options.listen},
            LOG_FORMAT_OPTION,
            {"kubelet-dir", "DIR", "The kubelet's root", .text = &options.kubelet_dir},
            {"cdi-dir", "DIR", "Where the runtime reads CDI specs", .text = &options.cdi_dir},
            {"run-dir", "DIR", "For what ends with a reboot; shared with gpucarve mps",
             .text = &options.run_dir},
            {"state-dir", "DIR", "For what outlives a reboot", .text = &options.state_dir},
            {0},
        },
    .run = run,
};
