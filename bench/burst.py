"""What a burst of pods costs the API server: ResourceSlice writes, and memory.

The same burst runs on two clusters. On one, real node daemons with simulated cards publish the offers, and a
stand-in for the kubelets has them prepare each pod that is bound. On the other, NVIDIA-style nodes publish the
same placements once, and never write again.
"""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException

from e2e.harness import Json, wait_for
from e2e.kubelet import Claim, Kubelet

from .lib import nvidia_style
from .lib.fleet import Fleet, published_by
from .lib.meter import pss_mib
from .lib.pods import Watch
from .lib.report import Report
from .lib.site import Site, new_site

GPUS = "h100-80gb:8"
PROFILE = "1g.10gb"
CLIENTS = 8
# Longer than the node daemon waits after a burst before it writes what it has put off.
SETTLE_SECONDS = 15


@dataclass(frozen=True)
class Cost:
    writes: int
    megabytes: float
    growth_mib: float
    seconds: float


class Meter:
    """From now on: the ResourceSlices that a watch delivers, as JSON, and the API server's peak memory."""

    def __init__(self, site: Site) -> None:
        version = json.load(site.open(site.api.path("resourceslices", limit="1")))["metadata"]
        path = site.api.path("resourceslices", watch="true", resourceVersion=version["resourceVersion"])
        self._events = site.open(path)
        self._pid = site.pid_of("kube-apiserver")
        self.sizes: list[int] = []
        self.began = self._last_write = time.monotonic()
        self.before = self.peak = pss_mib(self._pid)
        threading.Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        with suppress(OSError, HTTPException):
            for line in self._events:
                self.sizes.append(len(line))
                self._last_write = time.monotonic()

    def sample(self) -> None:
        self.peak = max(self.peak, pss_mib(self._pid))

    def settle(self) -> Cost:
        ended = time.monotonic()
        while time.monotonic() < max(ended, self._last_write) + SETTLE_SECONDS:
            self.sample()
            time.sleep(0.5)
        return Cost(len(self.sizes), sum(self.sizes) / 1e6, self.peak - self.before, ended - self.began)


def run_burst(site: Site, manifests: list[Json], prepare: Callable[[str, Claim], None]) -> Cost:
    """Each claim is prepared as soon as it is allocated."""
    claims = site.open(site.ns.api.path("resourceclaims", watch="true", resourceVersion="0"))
    pods = Watch(site, "pods")
    meter = Meter(site)
    with ThreadPoolExecutor(CLIENTS) as clients, ThreadPoolExecutor(CLIENTS) as kubelets:
        created = [clients.submit(site.ns.api.create, "pods", manifest) for manifest in manifests]
        prepared = {}
        while len(prepared) < len(manifests):
            claim = json.loads(claims.readline())["object"]
            uid, name = claim["metadata"]["uid"], claim["metadata"]["name"]
            if uid not in prepared and claim["status"].get("reservedFor"):
                node = claim["status"]["allocation"]["devices"]["results"][0]["pool"]
                prepared[uid] = kubelets.submit(prepare, node, Claim(site.ns.name, uid, name))
                meter.sample()
        for pod in created:
            pods.until(pod.result()["metadata"]["name"], lambda each: "nodeName" in each["spec"])
        for each in prepared.values():
            each.result()
    return meter.settle()


def with_gpucarve(node_count: int, pod_count: int) -> tuple[Cost, list[Json]]:
    """Also gives the ResourceSlices of an idle node."""
    with new_site() as site:
        idle = published_by(site, GPUS)
        nodes = [site.new_fake_node() for _ in range(node_count)]
        for node in nodes:
            node.boot(GPUS)
        kubelets = {node.name: Kubelet(node, site.ns) for node in nodes}

        def prepare(node: str, claim: Claim) -> None:
            assert kubelets[node].prepare(claim) == ""

        manifests = [site.ns.manifest({"nvidia.com/gpu_memory": "10Gi"}) for _ in range(pod_count)]
        cost = run_burst(site, manifests, prepare)

        def published_uuids() -> int:
            offers = [offer for node in nodes for offer in node.offers().values()]
            return sum(offer["type"] == "mig" and "uuid" in offer for offer in offers)

        wait_for("every slice's uuid", lambda: published_uuids() == pod_count, timeout=0)
        return cost, idle


def with_nvidia_style(idle: list[Json], node_count: int, pod_count: int) -> Cost:
    with new_site() as site:
        site.controller.stop()
        Fleet(site, nvidia_style.restyled(idle)).grow_to(node_count)
        site.api.create("deviceclasses", nvidia_style.device_class("mig"))
        selector = {"cel": {"expression": f"device.attributes['gpu.nvidia.com'].profile == '{PROFILE}'"}}
        request = {"name": "gpu", "exactly": {"deviceClassName": "theirs-mig", "selectors": [selector]}}
        spec = {"spec": {"devices": {"requests": [request]}}}
        site.ns.api.create("resourceclaimtemplates", {"metadata": {"name": "slice"}, "spec": spec})
        claims = [{"name": "gpu", "resourceClaimTemplateName": "slice"}]
        manifests = [site.ns.manifest(resourceClaims=claims) for _ in range(pod_count)]
        return run_burst(site, manifests, lambda node, claim: None)


def measure(report: Report) -> None:
    nodes, pods = report.size((6, 200), (1, 5))
    ours, idle = with_gpucarve(nodes, pods)
    theirs = with_nvidia_style(idle, nodes, pods)

    report.note(f"  {pods} pods that each get a {PROFILE} slice, on {nodes} nodes of {GPUS} (simulated)")
    report.figure("ResourceSlice writes", ours.writes)
    report.figure("ResourceSlice bytes written, as JSON", ours.megabytes, "MB")
    for name, cost in (("gpucarve", ours), ("NVIDIA-style nodes", theirs)):
        report.figure(f"{name}: time until every pod is bound and prepared", cost.seconds, "s")
        report.figure(f"{name}: growth of the API server's memory", cost.growth_mib, "MiB")
    ratio = ours.growth_mib / max(theirs.growth_mib, 1)
    report.figure("growth of the API server's memory, against NVIDIA-style nodes", ratio, "x", at_most=2)
