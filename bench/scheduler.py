"""The scheduler's CPU time for a pod on many nodes of 8 H100s, beside NVIDIA-style ResourceSlices."""

import time
from dataclasses import dataclass
from statistics import mean

from e2e.harness import Json, wait_for

from .lib import nvidia_style
from .lib.fleet import Fleet, hold, published_by
from .lib.meter import cpu_seconds, peak_rss_mib
from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

THEIRS, BY_HAND, FLAT, IN_ORDER = (
    "NVIDIA-style",
    "the same claim",
    "placement off, no card order",
    "placement off",
)
PLANNED = "planned"
PODS_OF_A_TURN = 10


@dataclass(frozen=True)
class Piece:
    profile: str  # empty for a whole card
    limits: dict[str, str]

    @property
    def name(self) -> str:
        return self.profile or "card"

    @property
    def kind(self) -> str:
        return "mig" if self.profile else "gpu"


PIECES = [
    Piece("1g.10gb", {"nvidia.com/gpu_memory": "10Gi"}),
    Piece("3g.40gb", {"nvidia.com/gpu_memory": "40Gi"}),
    Piece("", {"nvidia.com/gpu": "1"}),
]


class Side:
    """A cluster of idle nodes, on which pods ask through templates."""

    def __init__(self, site: Site, specs: list[Json]) -> None:
        self.site, self.fleet, self.pods = site, Fleet(site, specs), Pods(site)
        self.scheduler, self.api_server = site.pid_of("kube-scheduler"), site.pid_of("kube-apiserver")

    def wait_idle(self) -> None:
        def is_idle() -> bool:
            before = cpu_seconds(self.scheduler)
            time.sleep(0.05)
            return cpu_seconds(self.scheduler) - before < 0.002

        wait_for("the scheduler to catch up", is_idle)

    def spec_from_webhook(self, piece: Piece) -> Json:
        verdict = self.pods.place(piece.limits)
        spec: Json = self.site.ns.api.get("resourceclaims", verdict.claims[0])["spec"]
        self.pods.remove([verdict])
        return spec


class Way:
    """One way to ask for a piece. It sums all that the programs do for its pods, garbage collection too."""

    def __init__(self, side: Side, spec: Json | None = None, limits: dict[str, str] | None = None) -> None:
        self._side = side
        self._pod: Json = {"limits": limits}
        if spec:
            template = {"metadata": {"generateName": "way-"}, "spec": {"spec": spec}}
            name = side.site.ns.api.create("resourceclaimtemplates", template)["metadata"]["name"]
            self._pod["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": name}]

    def take_turn(self, *, fits: bool = True) -> tuple[float, float]:
        """The scheduler's and the API server's milliseconds for a pod, until its claim is gone."""
        side = self._side
        side.wait_idle()
        scheduler, api_server = cpu_seconds(side.scheduler), cpu_seconds(side.api_server)
        for _ in range(PODS_OF_A_TURN):
            assert bool(side.pods.try_out(**self._pod).node) == fits
        side.wait_idle()
        scale = 1000 / PODS_OF_A_TURN
        return (
            scale * (cpu_seconds(side.scheduler) - scheduler),
            scale * (cpu_seconds(side.api_server) - api_server),
        )


def by_hand(piece: Piece, device_class: str) -> Json:
    """The claim that a user of NVIDIA's driver writes."""
    profile = {"cel": {"expression": f"device.attributes['gpu.nvidia.com'].profile == '{piece.profile}'"}}
    exactly = {"deviceClassName": device_class, "selectors": [profile] if piece.profile else []}
    return {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}


def make_ways(theirs: Side, ours: Side) -> dict[str, dict[str, Way]]:
    """By the names of the piece and of the way."""
    theirs.site.controller.stop()
    for kind in ("gpu", "mig"):
        theirs.site.api.create("deviceclasses", nvidia_style.device_class(kind))
    ways = {
        piece.name: {
            THEIRS: Way(theirs, by_hand(piece, f"theirs-{piece.kind}")),
            BY_HAND: Way(ours, by_hand(piece, f"{piece.kind}.nvidia.com")),
        }
        for piece in PIECES
    }
    for name, workarounds in ((FLAT, "off"), (IN_ORDER, "on")):
        ours.site.restart_controller(f"--workarounds={workarounds}", "--placement=off")
        for piece in PIECES:
            ways[piece.name][name] = Way(ours, ours.spec_from_webhook(piece))
    ours.site.restart_controller()
    for piece in PIECES:
        ways[piece.name][PLANNED] = Way(ours, limits=piece.limits)
    return ways


def compare(report: Report, cell: str, ways: dict[str, Way], turns: int) -> dict[str, float]:
    """The ways take turns, so that a change in the machine's speed meets them all."""
    rounds = [{name: way.take_turn() for name, way in ways.items()} for _ in range(turns)]
    ms = {name: mean(each[name][0] for each in rounds) for name in ways}
    for name in ways:
        api_server = mean(each[name][1] for each in rounds)
        report.figure(f"{cell}: {name} (API server: {api_server:.0f} ms)", ms[name], "ms")
    return ms


def compare_refusals(report: Report, sides: list[Side], ways: dict[str, Way], turns: int) -> None:
    """Every card is taken whole."""
    for side in sides:
        for node in side.fleet.nodes:
            hold(side.site, node, [f"gpu-{card}" for card in range(8)])
    rounds = [[ways[name].take_turn(fits=False)[0] for name in (THEIRS, PLANNED)] for _ in range(turns)]
    theirs, ours = mean(each[0] for each in rounds), mean(each[1] for each in rounds)
    label = f"a {PIECES[0].name} that fits nowhere: {ours:.0f} ms; {THEIRS}: {theirs:.0f} ms"
    report.figure(label, ours / theirs, "x", at_most=2)


def report_bulk(report: Report, side: Side, whose: str) -> None:
    nodes = len(side.fleet.nodes)
    report.figure(f"{whose}: ResourceSlices of a node, as protobuf", side.fleet.node_bytes() / 1000, "kB")
    report.figure(
        f"{whose}: the scheduler's peak memory at {nodes} nodes", peak_rss_mib(side.scheduler), "MiB"
    )


def measure(report: Report) -> None:
    with new_site() as their_site, new_site() as our_site:
        specs = published_by(our_site, "h100-80gb:8")
        theirs, ours = Side(their_site, nvidia_style.restyled(specs)), Side(our_site, specs)
        ours.fleet.grow_to(1)
        ways = make_ways(theirs, ours)

        for nodes, turns in report.size({20: 4, 200: 3}, {10: 1}).items():
            for side in (theirs, ours):
                side.fleet.grow_to(nodes)
            for piece in PIECES:
                cell = f"{nodes} nodes, {piece.name}"
                ms = compare(report, cell, ways[piece.name], turns)
                target = 0.25 if (nodes, piece) == (200, PIECES[0]) else None
                report.figure(
                    f"{cell}: {PLANNED}, against {THEIRS}", ms[PLANNED] / ms[THEIRS], "x", at_most=target
                )
        compare_refusals(report, [theirs, ours], ways[PIECES[0].name], report.size(2, 1))
        report_bulk(report, theirs, THEIRS)
        report_bulk(report, ours, "gpucarve")
