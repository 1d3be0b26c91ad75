# One whole card, at a priority that preempts the other team's pods.
apiVersion: apps/v1
kind: Deployment
metadata: {name: model, namespace: serving}
spec:
  replicas: 1
  selector:
    matchLabels: {app: model}
  template:
    metadata:
      labels: {app: model}
    spec:
      priorityClassName: production
      containers:
      - name: main
        image: localhost/cuda-probe:test # On real cards, any CUDA image.
        resources:
          limits:
            nvidia.com/gpu: 1
