"""From a victim's end to the urgent pod's binding, beside the scheduler's own preemption for CPU."""

import statistics
import time
from typing import Any

from e2e.harness import container, wait_for

from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

# A victim takes a while to end, and the scheduler's back-off for the urgent pod passes meanwhile.
ENDING_SECONDS = 2


def handover_seconds(site: Site, pods: Pods, **wanted: Any) -> float:
    victim = pods.place(terminationGracePeriodSeconds=30, **wanted)
    assert victim.node, "the victim has no room"
    urgent = site.ns.create(priorityClassName="urgent", **wanted)
    wait_for("the eviction", lambda: "deletionTimestamp" in site.ns.pod(victim.pod).get()["metadata"])
    time.sleep(ENDING_SECONDS)

    start = time.perf_counter()
    site.ns.api.delete("pods", victim.pod, gracePeriodSeconds="0")
    pods.wait_bound([urgent.name])
    seconds = time.perf_counter() - start

    site.ns.api.delete("pods", urgent.name, gracePeriodSeconds="0")
    wait_for("the claims to go", lambda: not site.ns.api.all("resourceclaims"))
    path = site.api.path("resourceslices")
    wait_for("the card to open", lambda: "reserved while" not in site.api.request("GET", path))
    return seconds


def measure(report: Report) -> None:
    with new_site() as site:
        site.api.create("priorityclasses", {"metadata": {"name": "urgent"}, "value": 1000})
        site.boot_nodes([site.new_fake_node()], ["h100-80gb:1"])
        pods, cpu, gpu = Pods(site), [], []
        for _ in range(report.size(15, 1)):
            cpu.append(handover_seconds(site, pods, containers=[container({"cpu": "60"})]))
            gpu.append(handover_seconds(site, pods, limits={"nvidia.com/gpu": 1}))

    report.figure("median for CPU, by the scheduler", 1000 * statistics.median(cpu), "ms")
    report.figure("median for a card, by gpucarve", 1000 * statistics.median(gpu), "ms")
    report.figure("a card against CPU", statistics.median(gpu) / statistics.median(cpu), "x", at_most=1)
