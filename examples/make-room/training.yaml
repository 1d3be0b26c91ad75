# On eight H100s, it fits beside web.yaml only once those two pods are on one card.
apiVersion: v1
kind: Pod
metadata:
  name: training
  annotations:
    gpucarve.io/product: H100
spec:
  containers:
  - name: main
    image: localhost/cuda-probe:test
    resources:
      limits:
        nvidia.com/gpu: 7
