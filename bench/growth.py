"""Whether the controller and `gpucarve status` grow faster than their work.

These nodes have no outlines, so `status` reads every ResourceSlice. commands.py times it on nodes that do.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import mean

from e2e.harness import BUILD, wait_for

from .lib.fleet import Fleet, hold, published_by
from .lib.meter import cpu_seconds, peak_rss_mib
from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

GROWTH = 10
CLIENTS = 16
PODS_OF_A_SIZE = 50
NODES_IN_A_BURST = 10
CLAIMS_OF_A_NODE = 4
PODS_OF_A_TURN = 20

# A process inherits the peak memory of the one that starts it, so that must be a small one.
TIMER = """
import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Use:
    seconds: float
    mib: float


def compare(report: Report, what: str, unit: str, runs: list[tuple[int, Use]]) -> None:
    """Takes runs of two sizes. They should have taken turns, since the machine's speed wanders."""
    means = []
    for size in sorted({size for size, _ in runs}):
        uses = [use for its_size, use in runs if its_size == size]
        times = [use.seconds for use in uses]
        means.append(Use(mean(times), mean(use.mib for use in uses)))
        spread = f"{len(times)} runs, from {min(times):.3g} to {max(times):.3g} s"
        report.figure(f"{what}, {size:,} {unit}: CPU ({spread})", means[-1].seconds, "s")
        report.figure(f"{what}, {size:,} {unit}: peak memory", means[-1].mib, "MiB")
    small, large = means
    report.figure(f"{what}: growth of CPU time", large.seconds / small.seconds, "x", at_most=GROWTH)
    report.figure(f"{what}: growth of memory", large.mib / small.mib, "x", at_most=GROWTH)


def stop_bystanders(site: Site) -> None:
    for program in ("kube-scheduler", "kube-controller-manager"):
        site.cluster.stop(program)


def burst(count: int) -> Use:
    """Most of the pods find no room, and wait."""
    with new_site() as site, ThreadPoolExecutor(CLIENTS) as clients:
        Fleet(site, published_by(site, "h100-80gb:8")).grow_to(NODES_IN_A_BURST)
        stop_bystanders(site)
        site.ns.create({"nvidia.com/gpu": 1})  # By its answer, the controller has read the nodes.
        pid = site.controller.pid
        sizes = [f"{1024 + number // PODS_OF_A_SIZE}Mi" for number in range(count)]
        manifests = [site.ns.manifest({"nvidia.com/gpu_memory": size}) for size in sizes]
        before = cpu_seconds(pid)
        for pod in clients.map(lambda manifest: site.ns.api.create("pods", manifest), manifests):
            assert pod["spec"]["resourceClaims"]
        placed = 'writes_total{loop="placement",result="ok"}'
        wait_for(
            "their claims, events and gates",
            lambda: site.release.controller_metrics()[placed] >= 3 * count,
            600,
            0.5,
        )
        return Use(cpu_seconds(pid) - before, peak_rss_mib(pid))


def measure_bursts(report: Report, pods: int) -> None:
    order = report.size([1, GROWTH, 1], [1, GROWTH])
    compare(report, "the controller in a burst", "pods", [(pods * n, burst(pods * n)) for n in order])


def run_status(site: Site, nodes: int) -> Use:
    result = site.cluster.run(sys.executable, "-ISc", TIMER, BUILD / "gpucarve", "status", "-o", "json")
    assert len(json.loads(result.stdout)["nodes"]) == nodes
    return Use(*map(float, result.stderr.split()[-2:]))


def populate(site: Site, nodes: int) -> None:
    fleet = Fleet(site, published_by(site, "h100-80gb:8"))
    while len(fleet.nodes) < nodes:
        node = fleet.add_node()
        for card in range(CLAIMS_OF_A_NODE):
            hold(site, node, [f"gpu-{card}-mig-3g40gb-9-4"])


def place_pods(site: Site, pods: Pods) -> Use:
    """One by one. The time is the controller's for each pod."""
    before = cpu_seconds(site.controller.pid)
    for _ in range(PODS_OF_A_TURN):
        assert pods.place({"nvidia.com/gpu_memory": "10Gi"}).node
    return Use(
        (cpu_seconds(site.controller.pid) - before) / PODS_OF_A_TURN, peak_rss_mib(site.controller.pid)
    )


def measure_planner(report: Report, sites: dict[int, Site]) -> None:
    pods = {count: Pods(site) for count, site in sites.items()}
    for each in pods.values():
        each.place({"nvidia.com/gpu": 1})  # By its answer, every program has read the nodes.
    uses = [(count, place_pods(sites[count], pods[count])) for count in list(sites) * report.size(4, 1)]
    compare(report, "the controller, for a pod", "nodes", uses)
    for count, site in sites.items():
        ours, theirs = peak_rss_mib(site.controller.pid), peak_rss_mib(site.pid_of("kube-scheduler"))
        report.figure(
            f"its memory at {count} nodes, against the scheduler's {theirs:.0f} MiB",
            ours / theirs,
            "x",
            at_most=0.25,
        )


def measure_nodes(report: Report, nodes: int) -> None:
    with new_site() as small, new_site() as large:
        sites = {nodes: small, nodes * GROWTH: large}
        for count, site in sites.items():
            populate(site, count)
        measure_planner(report, sites)
        for site in sites.values():
            stop_bystanders(site)
        turn = [nodes] * GROWTH + [nodes * GROWTH]
        uses = [(count, run_status(sites[count], count)) for count in turn * report.size(2, 1)]
    compare(report, "status without outlines", "nodes", uses)


def measure(report: Report) -> None:
    pods, nodes = report.size((500, 50), (10, 1))
    measure_bursts(report, pods)
    measure_nodes(report, nodes)
