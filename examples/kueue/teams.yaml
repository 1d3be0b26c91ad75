# Two teams share two H100s. Each owns 80Gi of GPU memory, borrows what the other leaves idle, and gives that
# back when the other needs it. A LocalQueue named "default" takes all the Jobs and pods of its namespace.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: h100
---
apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  cohortName: gpus
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: research}
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
  - coveredResources: [nvidia.com/gpu_memory, nvidia.com/gpu, cpu, memory]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu_memory, nominalQuota: 80Gi}
      - {name: nvidia.com/gpu, nominalQuota: 1000}  # it counts pieces, and is not meant to bind
      - {name: cpu, nominalQuota: 32}
      - {name: memory, nominalQuota: 256Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: default
  namespace: research
spec:
  clusterQueue: research
---
apiVersion: v1
kind: Namespace
metadata:
  name: serving
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: serving
spec:
  cohortName: gpus
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: serving}
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
  - coveredResources: [nvidia.com/gpu_memory, nvidia.com/gpu, cpu, memory]
    flavors:
    - name: h100
      resources:
      - {name: nvidia.com/gpu_memory, nominalQuota: 80Gi}
      - {name: nvidia.com/gpu, nominalQuota: 1000}
      - {name: cpu, nominalQuota: 32}
      - {name: memory, nominalQuota: 256Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: default
  namespace: serving
spec:
  clusterQueue: serving
