# Four pieces of 40Gi. The second Job runs on memory that it borrows.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/cuda-probe:test # On real cards, any CUDA image.
        resources:
          limits:
            nvidia.com/gpu: 2
            nvidia.com/gpu_memory: 40Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: research
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: localhost/cuda-probe:test
        resources:
          limits:
            nvidia.com/gpu_memory: 40Gi
