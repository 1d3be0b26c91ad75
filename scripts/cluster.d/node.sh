# shellcheck shell=bash
# containerd, the kubelet and kube-proxy.

start_containerd() {
    mkdir /run/cni-config /run/cdi
    cat >/run/cni-config/10-pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
    cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.nri.v1.nri"]
  disable = true
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/busybox:test"
  enable_cdi = true
  cdi_spec_dirs = ["/var/run/cdi"]
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$GPUCARVE_TOOLS/containernetworking-plugins/usr/lib/cni"
  conf_dir = "/run/cni-config"
TOML
    start containerd --config containerd.toml
    await test -S /run/containerd/containerd.sock
}

import_images() {
    local name
    for name in busybox cuda-probe cuda-probe-redhat; do
        TMPDIR=/run "$ROOT/scripts/test-image" "$name" | ctr --namespace k8s.io images import -
    done
}

start_kubelet() {
    # There is no DNS. The host's resolv.conf would not do, as it may be a link into the host's /run.
    echo "nameserver 127.0.0.1" >/run/resolv.conf
    cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: pki/server.crt
tlsPrivateKeyFile: pki/server.key
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: /run/volume-plugins
resolvConf: /run/resolv.conf
clusterDNS: [127.0.0.1]
nodeStatusUpdateFrequency: 1s
kubeAPIQPS: 200
kubeAPIBurst: 400
maxPods: 250
YAML
    # The extra logging shows when a DRA driver has registered, which no API does.
    start kubelet --feature-gates="$GATES" --config=kubelet.yaml --kubeconfig="$KUBECONFIG" \
        --node-ip="$NODE_IP" --vmodule=dra_plugin_manager=2
    # Left to itself, it would resize the host's connection tracking table.
    start kube-proxy --kubeconfig="$KUBECONFIG" --oom-score-adj=0 --conntrack-max-per-core=0 \
        --conntrack-tcp-timeout-{established,close-wait}=0
}

node_is_ready() {
    local object
    object=$(api_get "/api/v1/nodes/$NODE") &&
        jq -e '.spec.taints == null and any(.status.conditions[]; .type == "Ready" and .status == "True")' \
            <<<"$object"
}
