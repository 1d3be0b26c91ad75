# A pod of higher priority, which takes the room of training.yaml.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: v1
kind: Pod
metadata:
  name: urgent
spec:
  priorityClassName: urgent
  containers:
  - name: main
    image: localhost/cuda-probe:test
    resources:
      limits:
        nvidia.com/gpu: 2
