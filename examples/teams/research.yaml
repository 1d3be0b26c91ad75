# Four pods of 40Gi, of which the team's budget allows three.
apiVersion: apps/v1
kind: Deployment
metadata: {name: experiments, namespace: research}
spec:
  replicas: 4
  selector:
    matchLabels: {app: experiments}
  template:
    metadata:
      labels: {app: experiments}
    spec:
      containers:
      - name: main
        image: localhost/cuda-probe:test # On real cards, any CUDA image.
        resources:
          limits:
            nvidia.com/gpu_memory: 40Gi
