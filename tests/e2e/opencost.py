"""gpucarve's rules for OpenCost, and the queries by which OpenCost counts a container's GPUs."""

from .harness import ROOT

OPENCOST = ROOT / "deploy/monitoring/opencost.yaml"

# `queryFmtGPUsAllocated` of opencost/opencost, for a window of an hour and no cluster filter: as in
# pkg/costmodel/allocation.go at 5f653330, and in
# modules/prometheus-source/pkg/prom/metricsquerier.go at 023c35d9.
OPENCOST_QUERIES = [
    'avg(avg_over_time(container_gpu_allocation{container!="", container!="POD", node!="", }[1h]))'
    f" by (container, pod, namespace, node, {more}cluster_id)"
    for more in ("", "uid, ")
]
