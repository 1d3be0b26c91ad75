"""The benchmark of "Beware of Fragmentation", through `gpucarve replay`."""

from itertools import accumulate
from statistics import mean

from .lib import trace
from .lib.report import Report

RECORD = 95.39  # FGD's
SEEDS = range(42, 52)


def measure(report: Report) -> None:
    ratios, early_large = [], []
    for seed in report.size(SEEDS, SEEDS[:1]):
        cluster, arrivals = trace.draw(seed, report.size(1, 20))
        placed = [bool(pod["node"]) for pod in trace.replay(cluster, arrivals, "--planner-only")["pods"]]
        ratios.append(trace.allocation(cluster, arrivals, placed))
        limit, demands = 0.9 * trace.capacity(cluster), accumulate(pod.demand for pod in arrivals)
        outcomes = zip(arrivals, placed, demands, strict=True)
        early_large += [got for pod, got, demand in outcomes if pod.num_gpu == 8 and demand < limit]

    spread = f"{len(ratios)} seeds, from {min(ratios):.2f} to {max(ratios):.2f}"
    report.figure(f"cards allocated at 130% demand ({spread})", mean(ratios), "%", at_least=RECORD + 0.01)
    label = f"8-card pods before 90% demand: {sum(early_large)} of {len(early_large)} placed"
    report.figure(label, 100 * mean(early_large or [True]), "%", at_least=95)

    cluster, arrivals = trace.draw(report.seed, report.size(1, 20))
    half = sum(2 * demand <= trace.capacity(cluster) for demand in accumulate(pod.demand for pod in arrivals))
    result = trace.replay(cluster, arrivals[:half])
    for key in ("planner", "stockScheduler", "wholeCards"):
        report.note(f"  at 50% demand, {key}: {result[key]}")
