"""The time from a pod's creation to its binding, with the planner and under `placement: off`."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

from e2e.harness import Json

from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

CLIENTS = 8
MODES = ("pack", "off")
PIECES: dict[str, Json] = {
    "a slice": {"limits": {"nvidia.com/gpu_memory": "10Gi"}, "annotations": {"gpucarve.io/product": "H100"}},
    "a card": {"limits": {"nvidia.com/gpu": 1}},
    "a share of 30%": {"annotations": {"gpucarve.io/fraction": "0.3", "gpucarve.io/product": "L4"}},
}


def time_one(pods: Pods, piece: Json) -> float:
    time.sleep(0.1)  # The last pod's claim has been cleared away by then.
    verdict = pods.try_out(**piece)
    assert verdict.node
    return verdict.seconds


def time_burst(site: Site, piece: Json, count: int) -> float:
    pods, manifests = Pods(site), [site.ns.manifest(**piece) for _ in range(count)]
    start = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as clients:
        created = clients.map(lambda manifest: site.ns.api.create("pods", manifest), manifests)
        pods.wait_bound(pod["metadata"]["name"] for pod in created)
    took = time.monotonic() - start
    site.ns.empty()
    return took


def measure(report: Report) -> None:
    count, burst = report.size((10, 500), (1, 10))
    times = defaultdict[tuple[str, str], list[float]](list)
    with new_site() as site:
        gpus = ["h100-80gb:8"] * count + ["l4:8"] * count
        site.boot_nodes([site.new_fake_node() for _ in gpus], gpus)
        report.note(f"  {count} nodes of 8 H100s and {count} of 8 L4s (simulated), with real daemons")
        for mode in MODES * report.size(3, 1):
            site.restart_controller(f"--placement={mode}")
            pods = Pods(site)
            for name, piece in PIECES.items():
                time_one(pods, piece)  # Under "off", the first pod also waits for its template.
                times[name, mode] += [time_one(pods, piece) for _ in range(report.size(10, 1))]
        for mode in MODES:
            site.restart_controller(f"--placement={mode}")
            times["burst", mode].append(time_burst(site, PIECES["a slice"], burst))

    for name in PIECES:
        planned, off = (1000 * median(times[name, mode]) for mode in MODES)
        report.figure(f"{name}, median: {planned:.0f} ms; off: {off:.0f} ms", planned / off, "x", at_most=1.5)
    planned, off = (mean(times["burst", mode]) for mode in MODES)
    report.figure(
        f"a burst of {burst} slices: {planned:.1f} s; off: {off:.1f} s", planned / off, "x", at_most=1
    )
