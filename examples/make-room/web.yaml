# Two small pods on two cards, which the planner may move.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        gpucarve.io/movable: "true"
        gpucarve.io/placement: spread
        gpucarve.io/product: H100
    spec:
      containers:
      - name: main
        image: localhost/cuda-probe:test # On real cards, any CUDA image.
        resources:
          limits:
            nvidia.com/gpu_memory: 10Gi
