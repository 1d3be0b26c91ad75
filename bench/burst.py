"""What a burst of pods costs the API server: ResourceSlice writes, and memory.

The same burst runs on two clusters. On one, real node daemons with simulated cards publish the offers, and a
stand-in for the kubelets has them prepare each claim that is allocated. On the other, NVIDIA-style nodes
publish the same placements once, and never write again.
"""

import json
import random
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from statistics import mean

from e2e.harness import Json, wait_for
from e2e.harness.api import Api
from e2e.kubelet import Claim, Kubelet

from .lib import nvidia_style
from .lib.fleet import Fleet, published_by
from .lib.meter import peak_rss_mib
from .lib.report import Report
from .lib.site import Site, new_site

GPUS = "h100-80gb:8"
SHARED_GPUS = "l4:8"
PROFILE = "1g.10gb"
CLIENTS = 8
# Longer than the node daemon waits after a burst before it writes what it has put off.
SETTLE_SECONDS = 15
# A fifth of the 27.1 MB that this burst of slices causes with commit 77828cd, which writes at every change.
MEGABYTES_MAX = 5.4
THEIRS = "NVIDIA-style nodes"


@dataclass(frozen=True)
class Cost:
    writes: int
    megabytes: float
    growth_mib: float
    seconds: float


def watch(site: Site, api: Api, resource: str) -> Iterator[tuple[int, Json]]:
    """Each change from now on: its size as JSON, and the object. It resumes if the API server drops it."""
    tls = ssl.create_default_context(cafile=site.cluster.folder / "pki/ca.crt")

    def changes(version: str) -> Iterator[tuple[int, Json]]:
        while True:
            connection = site.cluster.connect("127.0.0.1", 6443, tls)
            connection.sock.settimeout(None)
            path = api.path(resource, watch="true", resourceVersion=version)
            connection.request("GET", path, headers={"Authorization": f"Bearer {api.token}"})
            for line in connection.getresponse():
                changed = json.loads(line)["object"]
                version = changed["metadata"]["resourceVersion"]
                yield len(line), changed

    return changes(json.load(site.open(api.path(resource, limit="1")))["metadata"]["resourceVersion"])


class Meter:
    """From now on: the ResourceSlices that a watch delivers, and the API server's peak memory."""

    def __init__(self, site: Site) -> None:
        self._changes = watch(site, site.api, "resourceslices")
        self._pid = site.pid_of("kube-apiserver")
        self.sizes: list[int] = []
        self.began = self._last_write = time.monotonic()
        Path(f"/proc/{self._pid}/clear_refs").write_text("5")  # Resets the peak to the present size.
        self.before = peak_rss_mib(self._pid)
        self._counter = threading.Thread(target=self._count, daemon=True)
        self._counter.start()

    def _count(self) -> None:
        with suppress(OSError, HTTPException, RuntimeError):  # The cluster closes under it.
            for size, _ in self._changes:
                self.sizes.append(size)
                self._last_write = time.monotonic()

    def settle(self) -> Cost:
        ended = time.monotonic()
        while time.monotonic() < max(ended, self._last_write) + SETTLE_SECONDS:
            time.sleep(0.5)
        assert self._counter.is_alive(), "the watch of ResourceSlices has ended"
        growth = peak_rss_mib(self._pid) - self.before
        return Cost(len(self.sizes), sum(self.sizes) / 1e6, growth, ended - self.began)


def run_burst(site: Site, manifests: list[Json], prepare: Callable[[str, Claim], None]) -> Cost:
    """Each claim is prepared as soon as it is allocated."""
    claims = watch(site, site.ns.api, "resourceclaims")
    meter = Meter(site)
    with ThreadPoolExecutor(CLIENTS) as clients, ThreadPoolExecutor(CLIENTS) as kubelets:
        created = [clients.submit(site.ns.api.create, "pods", manifest) for manifest in manifests]
        prepared: dict[str, Future[None]] = {}
        while len(prepared) < len(manifests):
            _, claim = next(claims)
            uid, name = claim["metadata"]["uid"], claim["metadata"]["name"]
            if uid not in prepared and claim["status"].get("reservedFor"):
                node = claim["status"]["allocation"]["devices"]["results"][0]["pool"]
                prepared[uid] = kubelets.submit(prepare, node, Claim(site.ns.name, uid, name))
        for pod in created:
            pod.result()
        for answer in prepared.values():
            answer.result()
    wait_for("every pod to be bound", lambda: not site.ns.api.all("pods", fieldSelector="spec.nodeName="))
    return meter.settle()


def with_gpucarve(gpus: str, node_count: int, pods: list[Json]) -> tuple[Cost, list[Json]]:
    """`pods` are as `pod_template` takes them. It also gives the ResourceSlices of an idle node."""
    with new_site() as site:
        idle = published_by(site, gpus)
        nodes = [site.new_fake_node() for _ in range(node_count)]
        site.boot_nodes(nodes, [gpus] * node_count)
        kubelets = {node.name: Kubelet(node, site.ns) for node in nodes}

        def prepare(node: str, claim: Claim) -> None:
            assert kubelets[node].prepare(claim) == ""

        cost = run_burst(site, [site.ns.manifest(**pod) for pod in pods], prepare)
        offers = [offer for node in nodes for offer in node.offers().values()]
        pieces = sum("order" in offer or (offer["type"] == "mig" and "uuid" in offer) for offer in offers)
        assert pieces == len(pods), "a slice's uuid or an exact share is not published"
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


def report_costs(report: Report, costs: dict[str, list[Cost]]) -> None:
    """A single run's growth depends on where in its cycle the API server's garbage collector was."""
    theirs = max(mean(run.growth_mib for run in costs[THEIRS]), 1)
    for name, runs in costs.items():
        growths = [run.growth_mib for run in runs]
        spread = f"{len(runs)} runs, {min(growths):.0f} to {max(growths):.0f}"
        report.figure(f"{name}: until every pod is prepared", mean(run.seconds for run in runs), "s")
        report.figure(f"{name}: growth of the API server ({spread})", mean(growths), "MiB")
        if name == THEIRS:
            continue
        report.figure(f"{name}: that growth, against {THEIRS}", mean(growths) / theirs, "x", at_most=2)
        label = f"{name}: {mean(run.writes for run in runs):.0f} ResourceSlice writes, as JSON"
        report.figure(label, mean(run.megabytes for run in runs), "MB", at_most=MEGABYTES_MAX)


def measure(report: Report) -> None:
    nodes, count = report.size((6, 200), (1, 5))
    report.note(f"  {count} pods on {nodes} nodes (simulated)")
    report.note(f"  {PROFILE} slices of {GPUS}, or exact shares of {SHARED_GPUS}")
    sizes = random.Random(report.seed).choices(range(51, 350, 2), k=count)
    shares = [{"annotations": {"gpucarve.io/fraction": f"{size}/1001"}} for size in sizes]
    costs = defaultdict[str, list[Cost]](list)
    for _ in range(report.size(3, 1)):
        cost, idle = with_gpucarve(GPUS, nodes, [{"limits": {"nvidia.com/gpu_memory": "10Gi"}}] * count)
        costs["slices"].append(cost)
        costs["exact shares"].append(with_gpucarve(SHARED_GPUS, nodes, shares)[0])
        costs[THEIRS].append(with_nvidia_style(idle, nodes, count))
    report_costs(report, costs)
