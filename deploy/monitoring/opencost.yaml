# Prometheus recording rules that make OpenCost charge each container for its part of a card.
# docs/usage.md describes them.
groups:
- name: gpucarve-opencost
  rules:
  # A daemon that two jobs scrape counts once.
  - record: node_namespace_pod_container:gpucarve_container_cards:sum
    expr: >-
      sum by (node, namespace, pod, container) (
        label_replace(label_replace(label_replace(
          max by (node, device, pod_namespace, pod_name, container_name) (gpucarve_container_cards),
          "namespace", "$1", "pod_namespace", "(.*)"),
          "pod", "$1", "pod_name", "(.*)"),
          "container", "$1", "container_name", "(.*)"))

  # OpenCost charges for the mean of a container's series of this name, and writes one itself: 0 for a pod with a
  # claim, and whole cards for shares of a device plugin. So each of its series gets a partner with the same
  # labels, whose value brings the mean of the two to the container's part. With none, the part is recorded as it is.
  - record: container_gpu_allocation
    labels: {recorded_by: gpucarve}
    expr: >-
      (2 * node_namespace_pod_container:gpucarve_container_cards:sum
        - on (node, namespace, pod, container) group_right ()
        container_gpu_allocation{recorded_by!="gpucarve"})
      or on (node, namespace, pod, container)
      node_namespace_pod_container:gpucarve_container_cards:sum
