# Prometheus alert rules. docs/metrics.md describes the metrics.
groups:
- name: gpucarve
  rules:
  - alert: GpucarveDaemonDown
    # A target is a node daemon by its pod's labels or its job's name. Failing those, it is one if it has answered
    # as one, and stays one for as long as this alert lasts.
    expr: >-
      up == 0 and on (job, instance) (
        up{app_kubernetes_io_name="gpucarve", app_kubernetes_io_component=~"node|device-plugin"}
        or up{job=~".*gpucarve.*", job!~".*controller.*", app_kubernetes_io_component!="controller"}
        or last_over_time(gpucarve_build_info[1h])
        or ALERTS{alertname="GpucarveDaemonDown"})
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The node daemon at {{ $labels.instance }} does not answer.
      description: Running pods keep their GPUs, but no new one can start there.

  - alert: GpucarveDriverDown
    expr: gpucarve_driver_up == 0
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.node }} has no working NVIDIA driver."
      description: The node's NoDriver event gives the cause.

  - alert: GpucarveMPSSupervisorDown
    expr: gpucarve_mps_outage == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The MPS supervisor on {{ $labels.node }} is down, and pods there have MPS shares.
      description: Their CUDA processes fail until it is back. Check the node's gpucarve-mps pod.

  - alert: GpucarveCardUnhealthy
    expr: gpucarve_card_healthy == 0 unless on (node) gpucarve_driver_up == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.card }} on {{ $labels.node }} has a fault, and takes no new pods where it is touched."
      description: Run "gpucarve status", and read the node's events.

  - alert: GpucarveCardNotMeasured
    expr: >-
      gpucarve_card_measured == 0 and on (node, card) gpucarve_card_healthy == 1
      unless on (node) gpucarve_card_drained == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: NVML does not report in time how {{ $labels.card }} on {{ $labels.node }} is used.
      description: The driver is slow, or refuses. The node daemon's log has any error.

  - alert: GpucarvePreparesFailing
    expr: increase(gpucarve_call_errors_total[10m]) >= 3
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Calls to {{ $labels.call }} keep failing on {{ $labels.node }}.
      description: The events of the pods that do not start give the cause.

  - alert: GpucarvePreparesSlow
    expr: >-
      histogram_quantile(0.9,
        sum by (node, le) (rate(gpucarve_call_duration_seconds_bucket{call="prepare"}[15m]))) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: One prepare in ten on {{ $labels.node }} takes over 10 s.
      description: The kubelet gives up after 45 s, or after 30 s under the device plugin API.

  - alert: GpucarveMemoryStranded
    expr: >-
      sum by (node) (gpucarve_card_memory_stranded_bytes) / sum by (node) (gpucarve_card_memory_bytes) > 0.25
    for: 1h
    labels: {severity: info}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the GPU memory of {{ $labels.node }} fits no offer."
      description: Compare its layouts and share sizes with what "gpucarve plan" shows.

  - alert: GpucarvePodOverItsShare
    expr: gpucarve_pod_memory_used_bytes > 1.1 * (gpucarve_pod_memory_granted_bytes > 0)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod_namespace }}/{{ $labels.pod_name }} uses more than its share of {{ $labels.card }}."
      description: Time-slicing has no memory limit, and that of MPS holds for each process on its own.

  - alert: GpucarveControllerCacheStale
    expr: gpucarve_controller_cache_stale_seconds > 60
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The controller at {{ $labels.instance }} cannot watch {{ $labels.kind }}.
      description: If no replica can, new GPU pods may wait for their claims. The controller's log gives the cause.

  - alert: GpucarveControllerHasNoLeader
    expr: max by (job) (gpucarve_controller_leader) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica of the controller is the leader.
      description: Unused templates and group claims stay, and the fabric and placeholders stand still. Read the controller's log.
