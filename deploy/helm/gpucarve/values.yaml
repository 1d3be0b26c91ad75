# "make image" builds it. Push it where your nodes can pull it.
image: localhost/gpucarve:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Where the NVIDIA driver is on each node: /, the GPU Operator's /run/nvidia/driver,
# or GKE's /home/kubernetes/bin/nvidia.
driverRoot: /
kubeletDir: /var/lib/kubelet

# dra, or device-plugin for a cluster without DRA. The latter runs no controller.
api: dra
# For a cluster that mixes both: nodes that have a label with this key are served by the device plugin API.
devicePluginLabel: ""

# The text of the default policy: --set-file policy=FILE
policy: ""
# Policies that a node picks with its label nvidia.com/device-plugin.config: --set-file policies.NAME=FILE
policies: {}
# mig-parted's layouts, of which a node picks one with its label nvidia.com/mig.config: --set-file migConfig=FILE
migConfig: ""

# How the planner places GPU pods: pack, spread, or "off" to leave them to the scheduler; see docs/planner.md.
placement: pack

# Whether a pod that fits nowhere evicts pods of lower priority; see docs/evictions.md.
preemption: true
# Which pods may be moved to make room: annotated (with gpucarve.io/movable), all, or "off".
defragment: annotated
# For a pod whose processes together use more GPU memory than it asked for: warn or evict; see docs/isolation.md.
overuse: warn

# For the scheduler's search: auto, "on" or "off"; see docs/devices.md.
workarounds: auto

# The path of nvidia-cdi-hook on each node, for images that need ldconfig or CUDA forward compatibility.
cdiHook: ""

# GPUDirect devices that every GPU container gets: any of gdrcopy, storage and rdma.
gpuDirect: []

health:
  # Xids that close a card, and Xids that never do, whatever NVIDIA's catalogue says.
  fatalXids: []
  ignoredXids: []
  # How long a fault lasts that the driver does not show.
  faultHoldSeconds: 600
  # Evict the pods of a card that is lost or needs a reset, so that they start elsewhere.
  evictPods: true
  # Offer cards that Fabric Manager has not registered yet.
  ignoreNvlinkState: false

webhook:
  # Resource names that are not rewritten into claims, such as those that device plugin nodes serve.
  # Also another tool's annotations, or hami, kai or volcano for all of its keys; see docs/other-tools.md.
  leave: []
  # Schedulers that are gone, such as kai-scheduler or volcano. Their pods go to the default scheduler.
  replaceSchedulers: []
  volcano:
    # Volcano's gpuMemoryFactor: the MiB in one unit of volcano.sh/vgpu-memory.
    memoryFactor: 1
    # Limits that your site has renamed, as in {vgpu-memory: example.com/gpu-memory}.
    names: {}
  # Keys of the taints that every GPU pod tolerates.
  tolerate: [nvidia.com/gpu]
  # A label selector. Pods in other namespaces are left as they are, for the device plugin.
  namespaceSelector: {}
  # Where the API server must reach the controller's pods: see docs/clouds.md.
  port: 8443
  hostNetwork: false

# text or json.
logFormat: text

# The node daemon. The MPS supervisor runs on the same nodes.
node:
  # If only some nodes have GPUs, select them here: on the others the daemon runs and offers nothing.
  nodeSelector: {}
  affinity: {}
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  priorityClassName: system-node-critical
  extraArgs: [] # See "gpucarve node --help".
  resources:
    requests: {cpu: 10m, memory: 64Mi}

mps:
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Cards in a PCIe fabric: docs/fabric.md.
fabric:
  program: "" # Its path in the controller's container.
  policy: "" # --set-file fabric.policy=FILE

# The kinds of node that Karpenter may add for waiting pods, as in docs/autoscalers.md: --set-file placeholders=FILE
placeholders: ""

controller:
  replicas: 2
  metricsPort: 9410
  # Who may reach each port, as lists of NetworkPolicy peers. An empty list admits everyone.
  networkPolicy:
    enabled: false
    webhookFrom: [] # The API servers.
    metricsFrom: []
  # For a fabric's program: an image that is built on gpucarve's and has it, or volumes that do.
  image: ""
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  extraArgs: [] # See "gpucarve controller --help".
  resources:
    requests: {cpu: 10m, memory: 32Mi}
