# Two teams on two H100s. Their budgets add up to more than the 160Gi that there is, so priority decides.
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: gpus, namespace: research}
spec:
  hard: {requests.nvidia.com/gpu_memory: 120Gi}
---
apiVersion: v1
kind: Namespace
metadata: {name: serving}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: gpus, namespace: serving}
spec:
  hard: {requests.nvidia.com/gpu_memory: 80Gi}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 1000
