# A plain pod within its team's quota. Kueue suspends one of the other team's Jobs to make room for it.
apiVersion: v1
kind: Pod
metadata:
  name: model
  namespace: serving
spec:
  containers:
  - name: main
    image: localhost/cuda-probe:test # On real cards, any CUDA image.
    resources:
      limits:
        nvidia.com/gpu_memory: 20Gi
