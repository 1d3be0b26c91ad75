"""How many cards the work needs, through the real webhook and scheduler. It redraws docs/packing.svg."""

import random
import statistics
from collections import Counter

from e2e.harness import ROOT

from .lib import share_model, slice_model, trace
from .lib.chart import Bar, Panel, svg
from .lib.fleet import Fleet, published_by
from .lib.pods import Pods, Verdict
from .lib.report import Report
from .lib.site import Site, new_site

CARDS = 8
OTHER_SEEDS = range(1000, 1100)


def pack_shares(site: Site, sizes: list[int]) -> tuple[int, int]:
    """Gives the cards and the nodes that hold a pod. The cluster has a card for nearly every pod."""
    nodes = [site.new_fake_node() for _ in range(len(sizes) // 10)]
    site.boot_nodes(nodes, [f"l4:{CARDS}"] * len(nodes))
    pods, used = Pods(site), Counter[tuple[str, str]]()
    for size in sizes:
        verdict = pods.place(annotations={"gpucarve.io/fraction": f"{size}/1000"})
        assert verdict.node, f"there is no room for {size}/1000 of a card"
        used[verdict.node, verdict.offers[0].split("-")[1]] += size
    assert max(used.values()) <= trace.CARD, "a card is overbooked"
    return len(used), len({node for node, _ in used})


def measure_shares(report: Report) -> Panel:
    sizes = share_model.draw(report.size(1000, 20), report.seed)
    with new_site() as site:
        cards, nodes = pack_shares(site, sizes)

    exact = share_model.first_fit(sizes)
    bars = [
        Bar("whole cards", len(sizes)),
        Bar("best equal shares", share_model.best_equal_shares(sizes)),
        Bar("first fit with exact sizes", exact),
        Bar("gpucarve", cards, measured=True),
    ]
    for bar in bars:
        report.figure(
            f"cards for {len(sizes):,} pods: {bar.label}{'' if bar.measured else ' (model)'}", bar.value
        )
    report.figure(f"nodes of {CARDS} cards that hold a pod", nodes)
    report.figure("cards, against exact first fit", cards / exact, "x", at_most=1)

    cluster = [trace.Node(f"node-{number}", 1, 1, CARDS, "L4") for number in range(len(sizes) // 10)]
    extra = []
    for seed in report.size(OTHER_SEEDS, OTHER_SEEDS[:2]):
        draw = share_model.draw(len(sizes), seed)
        arrivals = [trace.Pod(f"pod-{number}", 0, 0, 1, size) for number, size in enumerate(draw)]
        replayed = trace.replay(cluster, arrivals, "--planner-only")["planner"]["cards"]
        extra.append(replayed - share_model.first_fit(draw))
    label = f"cards beyond exact first fit in replay, {len(extra)} other draws"
    report.figure(f"{label}: mean", statistics.mean(extra))
    report.figure(f"{label}: worst", max(extra))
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
    title = f"Memory accepted of {len(jobs):,} jobs on {CARDS} H100s at 80% load (more is better)"
    return Panel(title, "{:.1f}%", bars)


def measure(report: Report) -> None:
    panels = [measure_shares(report), measure_slices(report)]
    if not report.quick:
        caption = (
            "Blue: the real webhook and scheduler, with simulated cards. Grey: a model, on the same pods."
        )
        (ROOT / "docs/packing.svg").write_text(svg(panels, caption))
