"""From a victim's end to the urgent pod's binding, beside the scheduler's own preemption for CPU."""

import statistics
import time
from dataclasses import dataclass
from typing import Any

from e2e.harness import container, wait_for

from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

# A victim takes a while to end, and the scheduler's back-off for the urgent pod passes meanwhile.
ENDING_SECONDS = 2
# That of pods which have waited for long passes too.
BACKOFF_MAX_SECONDS = 10

CPU: dict[str, Any] = {"containers": [container({"cpu": "60"})]}
CARD: dict[str, Any] = {"limits": {"nvidia.com/gpu": 1}}


@dataclass
class Handover:
    """In milliseconds from the start of the victim's deletion."""

    claims_freed: float
    bound: float


def hand_over(site: Site, pods: Pods, wanted: dict[str, Any], ending: float, urgent: bool = True) -> Handover:
    """A pod that is not urgent evicts nobody, and the scheduler gives it the room when that is free."""
    claims_before = len(site.ns.api.all("resourceclaims"))
    victim = pods.place(terminationGracePeriodSeconds=30, **wanted)
    assert victim.node, "the victim has no room"
    waiting = site.ns.create(priorityClassName="urgent" if urgent else "", **wanted)
    pods.wait_refused([waiting.name])
    if urgent:
        pods.wait_evicted(victim)
    time.sleep(ending)

    start = time.perf_counter()
    site.ns.api.delete("pods", victim.pod, gracePeriodSeconds="0")
    pods.wait_freed(victim)
    claims_freed = time.perf_counter()
    pods.wait_bound([waiting.name])
    bound = time.perf_counter()

    site.ns.api.delete("pods", waiting.name, gracePeriodSeconds="0")
    wait_for("the claims to go", lambda: len(site.ns.api.all("resourceclaims")) == claims_before)
    path = site.api.path("resourceslices")
    wait_for("the card to open", lambda: "reserved while" not in site.api.request("GET", path))
    return Handover(1000 * (claims_freed - start), 1000 * (bound - start))


def median_bound(handovers: list[Handover]) -> float:
    return statistics.median(each.bound for each in handovers)


def compare(report: Report, case: str, cpu: list[Handover], card: list[Handover]) -> None:
    report.figure("median for CPU, by the scheduler", median_bound(cpu), "ms")
    report.figure("median for a card, by gpucarve", median_bound(card), "ms")
    freed = statistics.median(each.claims_freed for each in card)
    report.figure("of that, until Kubernetes has freed the victim's claim", freed, "ms")
    report.figure(f"a card against CPU, {case}", median_bound(card) / median_bound(cpu), "x", at_most=1)


def measure_alone(report: Report, site: Site, pods: Pods) -> None:
    cpu, card, unaided = [], [], []
    for _ in range(report.size(15, 1)):
        cpu.append(hand_over(site, pods, CPU, ENDING_SECONDS))
        card.append(hand_over(site, pods, CARD, ENDING_SECONDS))
        unaided.append(hand_over(site, pods, CARD, ENDING_SECONDS, urgent=False))

    report.note("No other pod waits")
    compare(report, "alone", cpu, card)
    report.figure("median for a card with no preemption, by the scheduler", median_bound(unaided), "ms")


def measure_with_backlog(report: Report, site: Site, pods: Pods) -> None:
    """The scheduler tries every waiting pod again when what it lacks is freed."""
    count, ending = report.size(200, 2), report.size(BACKOFF_MAX_SECONDS, ENDING_SECONDS)
    too_large: list[dict[str, Any]] = [
        {"containers": [container({"cpu": "70"})]},
        {"limits": {"nvidia.com/gpu": 2}},
    ]
    pods.wait_refused([site.ns.create(**wanted).name for _ in range(count) for wanted in too_large])
    cpu, card = [], []
    for _ in range(report.size(7, 1)):
        cpu.append(hand_over(site, pods, CPU, ending))
        card.append(hand_over(site, pods, CARD, ending))

    report.note(f"{count} other pods wait for CPU, and {count} for cards")
    compare(report, "with a backlog", cpu, card)


def measure(report: Report) -> None:
    with new_site() as site:
        site.api.create("priorityclasses", {"metadata": {"name": "urgent"}, "value": 1000})
        site.boot_nodes([site.new_fake_node()], ["h100-80gb:1"])
        pods = Pods(site)
        measure_alone(report, site, pods)
        measure_with_backlog(report, site, pods)
