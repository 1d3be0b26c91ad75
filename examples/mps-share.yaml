# A share of a card under MPS, with a memory limit. Without the annotation, a card that has MIG gives a slice.
apiVersion: v1
kind: Pod
metadata:
  name: mps-share
  annotations:
    gpucarve.io/isolation: mps
spec:
  containers:
  - name: main
    image: localhost/cuda-probe:test
    resources:
      limits:
        nvidia.com/gpu_memory: 5Gi
