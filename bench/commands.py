"""How long `gpucarve status` and `gpucarve top` take on a large cluster, beside `kubectl get pods -A`."""

import sys
from statistics import median

from e2e.harness import BUILD
from e2e.harness.commands import Word
from e2e.tool import gpucarve_json

from .lib.copies import PODS_OF_A_NODE, Copies, Original
from .lib.report import Report
from .lib.site import Site, new_site

KUBECTL = "kubectl get pods -A"
COMMANDS: dict[str, list[Word]] = {
    KUBECTL: list(KUBECTL.split()),
    "status": [BUILD / "gpucarve", "status"],
    "status -o json": [BUILD / "gpucarve", "status", "-o", "json"],
    "top": [BUILD / "gpucarve", "top"],
}
TARGET = 2

# It runs on the node, so the time that it takes to get there is left out.
TIMER = """
import os, sys, time
start = time.perf_counter()
_, status = os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, file=sys.stderr)
sys.exit(status != 0)
"""


def seconds_of(site: Site, command: list[Word]) -> float:
    return float(site.cluster.run(sys.executable, "-ISc", TIMER, *command).stderr.split()[-1])


def populate(site: Site, nodes: int) -> Copies:
    original = Original(site)
    site.controller.stop()
    for program in ("kube-scheduler", "kube-controller-manager"):
        site.cluster.stop(program)
    site.api.delete("mutatingwebhookconfigurations")
    copies = Copies(site, original)
    for number in range(nodes):
        copies.add(number)
    return copies


def check_answers(site: Site, nodes: int) -> None:
    status, top = gpucarve_json(site.cluster, "status"), gpucarve_json(site.cluster, "top")
    pieces = [piece for node in status["nodes"] for card in node["cards"] for piece in card["pieces"]]
    assert len(pieces) == len(top["pods"]) == nodes * PODS_OF_A_NODE


def compare(report: Report, site: Site, nodes: int) -> None:
    turns = [
        {name: seconds_of(site, words) for name, words in COMMANDS.items()} for _ in range(report.size(7, 1))
    ]
    medians = {name: median(turn[name] for turn in turns) for name in COMMANDS}
    for name, seconds in medians.items():
        report.figure(f"{name}, on {nodes} nodes (median of {len(turns)})", seconds, "s")
        if name != KUBECTL:
            report.figure(f"{name}, against kubectl", seconds / medians[KUBECTL], "x", at_most=TARGET)


def measure(report: Report) -> None:
    nodes = report.size(500, 3)
    with new_site() as site, populate(site, nodes).answering():
        check_answers(site, nodes)
        compare(report, site, nodes)
