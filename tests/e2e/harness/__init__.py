"""What end-to-end tests are written with. docs/development.md introduces it."""

from .api import Api, ApiError, Json
from .cluster import ALL_DRA_OFF, NODE, Cluster, kubernetes_minor
from .commands import BUILD, ROOT, run
from .daemon import Daemon
from .namespace import BUSYBOX_IMAGE, PROBE_IMAGE, REDHAT_PROBE_IMAGE, Namespace, container, pod_template
from .node import FakeNode, GpuNode, KubeletNode
from .pod import Pod
from .release import CHART, Release
from .wait import holds, wait_for

__all__ = [
    "ALL_DRA_OFF",
    "BUILD",
    "BUSYBOX_IMAGE",
    "CHART",
    "NODE",
    "PROBE_IMAGE",
    "REDHAT_PROBE_IMAGE",
    "ROOT",
    "Api",
    "ApiError",
    "Cluster",
    "Daemon",
    "FakeNode",
    "GpuNode",
    "Json",
    "KubeletNode",
    "Namespace",
    "Pod",
    "Release",
    "container",
    "holds",
    "kubernetes_minor",
    "pod_template",
    "run",
    "wait_for",
]
