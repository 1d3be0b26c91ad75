# Add `resources` to Kueue's configuration. It turns every way of asking for an H100 of 80Gi into
# nvidia.com/gpu_memory. A pod that asks under any other name waits, and its Workload says which.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  transformations:
  # A whole card. gpucarve sets the factor to 0 where the count is one of sized pieces.
  - input: nvidia.com/gpu
    multiplyBy: gpucarve.io/whole-cards
    strategy: Retain
    outputs: {nvidia.com/gpu_memory: 80Gi}
  # HAMi's spellings. The second also serves gpucarve.io/fraction, and is a hundredth of the card.
  - input: nvidia.com/gpumem
    multiplyBy: nvidia.com/gpu
    strategy: Replace
    outputs: {nvidia.com/gpu_memory: 1Mi}
  - input: nvidia.com/gpumem-percentage
    multiplyBy: nvidia.com/gpu
    strategy: Replace
    outputs: {nvidia.com/gpu_memory: 819Mi}
  # Slices by name.
  - {input: nvidia.com/mig-1g.10gb, strategy: Replace, outputs: {nvidia.com/gpu_memory: 10Gi}}
  - {input: nvidia.com/mig-2g.20gb, strategy: Replace, outputs: {nvidia.com/gpu_memory: 20Gi}}
  - {input: nvidia.com/mig-3g.40gb, strategy: Replace, outputs: {nvidia.com/gpu_memory: 40Gi}}
