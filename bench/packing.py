"""How many cards the work needs, through the real webhook and scheduler. It redraws docs/packing.svg."""

import random
import statistics

from e2e.harness import ROOT, Json

from .lib import share_model, slice_model
from .lib.chart import Bar, Panel, svg
from .lib.fleet import Fleet, devices_of, published_by
from .lib.pods import Pods, Verdict
from .lib.report import Report
from .lib.site import Site, new_site

CARDS = 8
WHOLE_PPM = 1_000_000
OTHER_SEEDS = range(1000, 1100)


def avoiding(nodes: list[str]) -> Json | None:
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": nodes}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"nodeAffinity": required} if nodes else None


def pack_shares(site: Site, sizes: list[int]) -> tuple[int, int]:
    """Gives the cards that hold a pod, and the nodes."""
    specs = published_by(site, f"l4:{CARDS}")
    devices, fleet, pods = devices_of(specs), Fleet(site, specs), Pods(site)
    free = {fleet.add_node(): [WHOLE_PPM] * CARDS}

    def place(size: int) -> Verdict:
        # Only to save time: the scheduler would look at every offer of these nodes, and refuse them all.
        too_full = [node for node, cards in free.items() if max(cards) < size * 1000]
        return pods.place(annotations={"gpucarve.io/fraction": f"{size}/1000"}, affinity=avoiding(too_full))

    for size in sizes:
        if not (verdict := place(size)).node:
            pods.remove([verdict])  # Else it would sit out the scheduler's back-off.
            free[fleet.add_node()] = [WHOLE_PPM] * CARDS
            verdict = place(size)
        assert verdict.node, f"a new node has no room for {size}/1000 of a card"
        attributes = devices[verdict.offers[0]]["attributes"]
        part = attributes["fitsUpToPPM"]["int"]
        free[verdict.node][attributes["index"]["int"]] -= part
        assert part >= size * 1000 and min(free[verdict.node]) >= 0, f"{verdict} is too small, or overbooked"
    return sum(room < WHOLE_PPM for cards in free.values() for room in cards), len(free)


def measure_shares(report: Report) -> Panel:
    sizes = share_model.draw(report.size(1000, 20), report.seed)
    with new_site() as site:
        cards, nodes = pack_shares(site, sizes)

    exact = share_model.first_fit(sizes)
    bars = [
        Bar("whole cards", len(sizes)),
        Bar("best equal shares", share_model.best_equal_shares(sizes)),
        Bar("gpucarve, default eighths", cards, measured=True),
        Bar("first fit with exact sizes", exact),
    ]
    for bar in bars:
        report.figure(
            f"cards for {len(sizes):,} pods: {bar.label}{'' if bar.measured else ' (model)'}", bar.value
        )
    report.figure(f"nodes of {CARDS} cards that were added", nodes)
    report.figure("cards, against exact first fit", cards / exact, "x", at_most=1.05)

    draws = [share_model.draw(len(sizes), seed) for seed in report.size(OTHER_SEEDS, OTHER_SEEDS[:2])]
    exacts = [share_model.first_fit(draw) for draw in draws]
    for parts in (8, 12):
        ratios = [share_model.first_fit(draw, parts) / e for draw, e in zip(draws, exacts, strict=True)]
        label = f"the same for first fit in {parts} parts, {len(draws)} other draws (model)"
        report.figure(f"{label}: mean", statistics.mean(ratios), "x")
        report.figure(f"{label}: worst", max(ratios), "x")
    return Panel(f"Cards needed for {len(sizes):,} fractional pods (fewer is better)", "{:,.0f}", bars)


class RealHost:
    """A node of the cluster, in the place of a model's."""

    def __init__(self, site: Site) -> None:
        Fleet(site, published_by(site, f"h100-80gb:{CARDS}")).add_node()
        self._pods = Pods(site)

    def take(self, size: int) -> Verdict | None:
        verdict = self._pods.place({"nvidia.com/gpu_memory": f"{size * 10}Gi"})
        if not verdict.node:
            self.give_back(verdict)
        return verdict if verdict.node else None

    def give_back(self, held: Verdict) -> None:
        self._pods.remove([held])


def modelled(jobs: list[slice_model.Job], host: slice_model.Host[int]) -> float:
    return slice_model.percent_of_memory(jobs, slice_model.play(jobs, host))


def measure_slices(report: Report) -> Panel:
    jobs = slice_model.trace(report.size(3000, 40), report.seed)
    with new_site() as site:
        accepted = slice_model.play(jobs, RealHost(site))

    shuffler = random.Random(report.seed)
    real, bound = slice_model.percent_of_memory(jobs, accepted), modelled(jobs, slice_model.Unfragmented())
    fixed, layout = slice_model.best_fixed(jobs)
    shuffled = modelled(jobs, slice_model.OnDemand(lambda: shuffler.sample(range(CARDS), CARDS)))
    bars = [
        Bar("best fixed MIG layout", fixed),
        Bar("on demand, cards in random order", shuffled),
        Bar("gpucarve", real, measured=True),
        Bar("no fragmentation", bound),
    ]
    for bar in bars:
        report.figure(f"memory accepted: {bar.label}{'' if bar.measured else ' (model)'}", bar.value, "%")
    report.note("    that layout has {} of 10 GB, {} of 20 GB, {} of 40 GB and {} whole".format(*layout))
    report.figure("memory accepted, against no fragmentation", real / bound, "x", at_least=0.94)

    in_order = slice_model.play(jobs, slice_model.OnDemand())
    agreed = sum(ours == model for ours, model in zip(accepted, in_order, strict=True))
    report.figure(f"jobs of {len(jobs):,} with the same outcome in the model with cards in order", agreed)
    traces = [slice_model.trace(len(jobs), seed) for seed in OTHER_SEEDS]
    ratios = [modelled(t, slice_model.OnDemand()) / modelled(t, slice_model.Unfragmented()) for t in traces]
    label = f"that model against no fragmentation, {len(traces)} other traces"
    report.figure(f"{label}: mean", statistics.mean(ratios), "x")
    report.figure(f"{label}: worst", min(ratios), "x")
    title = f"Memory accepted of {len(jobs):,} jobs on {CARDS} H100s at 80% load (more is better)"
    return Panel(title, "{:.1f}%", bars)


def measure(report: Report) -> None:
    panels = [measure_shares(report), measure_slices(report)]
    if not report.quick:
        caption = (
            "Blue: the real webhook and scheduler, with simulated cards. Grey: a model, on the same pods."
        )
        (ROOT / "docs/packing.svg").write_text(svg(panels, caption))
