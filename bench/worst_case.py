"""The most that one request can cost the scheduler on one node, and the API writes that a pod causes."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from e2e.harness import ApiError, FakeNode, container, wait_for
from e2e.harness.node import NO_RULES
from e2e.kubelet import Claim, Kubelet

from .lib.pods import Pods
from .lib.report import Report
from .lib.site import Site, new_site

TARGET_SECONDS = 0.2
GPU, MEMORY = "nvidia.com/gpu", "nvidia.com/gpu_memory"
RTX, SMALL = "nvidia.com/rtx-3090", "nvidia.com/mig-1g.10gb"
WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")

Limits = Mapping[str, str | int]
Template = dict[str, Any]  # as `pod_template` takes it


def ask(limits: Limits, **annotations: str) -> Template:
    keys = {f"gpucarve.io/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return {"limits": limits, "annotations": keys}


SPELLINGS: list[Callable[[int], Template]] = [
    lambda n: ask({GPU: n}),
    lambda n: ask({GPU: n, MEMORY: "10Gi"}),
    lambda n: ask({GPU: n, "nvidia.com/gpumem": 10240}),
    lambda n: ask({"nvidia.com/gpu-10gb": n}),
    lambda n: ask({GPU: n, "nvidia.com/gpumem-percentage": 50}),
    lambda n: ask({GPU: n}, fraction="1/2"),
    lambda n: ask({GPU: n, "nvidia.com/gpucores": 25}),
    lambda n: ask({SMALL: n}),
    lambda n: ask({"nvidia.com/mig-3g.40gb": n}),
    lambda n: ask({"nvidia.com/gpu.shared": n}),
    lambda n: ask({"nvidia.com/mig-1g.10gb.shared": n}),
    lambda n: ask({RTX: n}),
    lambda n: ask({RTX: n, MEMORY: "10Gi"}),
    lambda n: ask({GPU: n, MEMORY: "10Gi"}, isolation="hardware"),
    lambda n: ask({GPU: n, MEMORY: "10Gi"}, isolation="mps"),
    lambda n: ask({GPU: n, MEMORY: "10Gi"}, product="H100, L4", driver_version=">460"),
]


@dataclass(frozen=True)
class Kind:
    """`half` and `whole` are what follows a card's name in the offers that fill it so far."""

    label: str
    model: str
    half: Sequence[str]
    whole: Sequence[str] = ("",)
    policy: str = NO_RULES
    name: str = GPU  # of offers that each held one takes one away from


def rule(text: str) -> str:
    return NO_RULES.replace("[]", f"[{{{text}}}]")


SEVEN = [f"-mig-1g10gb-19-{start}" for start in range(7)]
SEVEN_SHARED = [f"{each}-ts-2of2-0" for each in SEVEN]
PLUGIN_FILE = "{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}"

H100 = Kind("H100s", "h100-80gb", ["-mig-3g40gb-9-4"])
OTHER_KINDS = [
    Kind("L4s in MPS eighths", "l4", ["-mps-4of8-0"]),
    Kind("time-sliced T4s", "t4", ["-ts-2of4-0"], ["-ts-4of4-0"], rule("timeSlicing: {replicas: 4}")),
    Kind("T4s whose shares count as cards", "t4", ["-ts-2of4-0"], ["-ts-4of4-0"], PLUGIN_FILE),
    Kind("renamed RTX 3090s", "rtx-3090", ["-mps-4of8-0"], policy=rule(f"resourceName: {RTX}"), name=RTX),
    Kind("H100s in a fixed layout", "h100-80gb", SEVEN[:4], SEVEN, rule("mig: {1g.10gb: 7}"), SMALL),
    Kind(
        "H100s with time-sliced slices",
        "h100-80gb",
        SEVEN_SHARED[:4],
        SEVEN_SHARED,
        rule("mig: {1g.10gb: 7}, timeSlicing: {replicas: 2}"),
    ),
]


@dataclass
class Stage:
    """One node with a real daemon, alone in the cluster."""

    site: Site
    pods: Pods
    node: FakeNode
    kind: Kind
    kubelet: Kubelet
    held: list[Claim] = field(default_factory=list)

    def fill(self, wholes: int, halves: int, *, tell: bool = True) -> None:
        """With `tell`, the claims are prepared, and the offers catch up."""
        for claim in self.held:
            assert not self.kubelet.unprepare(claim)
            self.site.ns.api.delete("resourceclaims", claim.name)
        parts = [self.kind.whole] * wholes + [self.kind.half] * halves
        self.held = [
            self.kubelet.allocate(f"gpu-{card}{end}") for card, part in enumerate(parts) for end in part
        ]
        for claim in self.held if tell else []:
            assert not self.kubelet.prepare(claim)

        def is_up_to_date() -> bool:
            offers = self.node.offers().values()
            named = [o for o in offers if o.get("resourceName") == self.kind.name and o["sharing"] == "none"]
            free = min(len(named) - tell * len(self.held), 32)
            return all(offer.get("piecesWithRoom") == free for offer in named)

        wait_for("the offers to catch up", is_up_to_date)

    def cost(self, template: Template) -> float:
        """A dear one is tried three times, since it may only have met a collection of garbage."""
        first = self.pods.try_out(**template).cpu
        if not TARGET_SECONDS * 0.75 < first < 1:
            return first
        return statistics.median([first, *(self.pods.try_out(**template).cpu for _ in range(2))])


@contextmanager
def new_stage(site: Site, pods: Pods, kind: Kind, cards: int) -> Iterator[Stage]:
    node = site.new_fake_node()
    node.boot(f"{kind.model}:{cards}", policy=kind.policy)
    stage = Stage(site, pods, node, kind, Kubelet(node, site.ns))
    yield stage
    stage.fill(0, 0)
    site.retire(node)


def distinct_requests(site: Site, counts: list[int]) -> list[Template]:
    """One for each general claim, which a pod of another scheduler names by its hash. Some are refused."""
    by_claim: dict[str, Template] = {}
    for template in (spelling(count) for spelling in SPELLINGS for count in counts):
        try:
            pod = site.ns.api.create(
                "pods", site.ns.manifest(**template, schedulerName="other"), dryRun="All"
            )
            by_claim.setdefault(pod["spec"]["resourceClaims"][0]["resourceClaimTemplateName"], template)
        except ApiError as error:
            assert error.status == 400, error
    return list(by_claim.values())


def sweep(report: Report, stage: Stage, cards: int, requests: list[Template], target: float | None) -> None:
    fills = {"empty": (0, 0), "half full": (cards // 4, cards // 2), "nearly full": (cards - 1, 1)}
    for name, fill in fills.items():
        stage.fill(*fill)
        costs = [stage.cost(template) for template in requests]
        label = f"{cards} {stage.kind.label}, {name}: the most expensive of {len(requests)} claims"
        report.figure(label, max(costs), "s", at_most=target)
        report.note(
            f"    {requests[costs.index(max(costs))]}; the median is {statistics.median(costs):.3f} s"
        )


def several(*limits: Limits) -> Template:
    return {"containers": [container(each, name=f"c{number}") for number, each in enumerate(limits)]}


def measure_near_misses(report: Report, stage: Stage) -> None:
    """Pods that 7 free cards all but serve, though no single count is above the published room."""
    uuids = [stage.node.offers()[f"gpu-{card}"]["uuid"] for card in range(8)]
    stage.fill(1, 0)
    for label, template in {
        "two containers of 4 cards": several({GPU: 4}, {GPU: 4}),
        "eight containers of a card": several(*[{GPU: 1}] * 8),
        "containers of 4 x 10Gi and of 4 cards": several({GPU: 4, MEMORY: "10Gi"}, {GPU: 4}),
        "containers of 10Gi and of 7 cards": several({MEMORY: "10Gi"}, {GPU: 7}),
        "two containers of 4 x 80Gi": several({GPU: 4, MEMORY: "80Gi"}, {GPU: 4, MEMORY: "80Gi"}),
        "eight containers of 80Gi": several(*[{MEMORY: "80Gi"}] * 8),
        "nine containers of 80Gi": several(*[{MEMORY: "80Gi"}] * 9),
        "four containers of 40Gi and six of 80Gi": several(*[{MEMORY: "40Gi"}] * 4, *[{MEMORY: "80Gi"}] * 6),
        "4 x 10Gi among 4 named cards": ask({GPU: 4, MEMORY: "10Gi"}, uuid=",".join(uuids[:4])),
        "7 x 10Gi among 7 named cards": ask({GPU: 7, MEMORY: "10Gi"}, uuid=",".join(uuids[:7])),
    }.items():
        report.figure(f"1 card busy: {label}", stage.cost(template), "s", at_most=TARGET_SECONDS)

    stage.fill(0, 4)
    fitting = several({GPU: 4, MEMORY: "10Gi"}, {GPU: 4})
    report.figure(
        "4 cards half full: 4 x 10Gi and 4 cards, which fit", stage.cost(fitting), "s", at_most=TARGET_SECONDS
    )

    stage.fill(1, 0, tell=False)
    report.figure(
        "a burst, before offers catch up: 8 cards, 7 free",
        stage.cost(ask({GPU: 8})),
        "s",
        at_most=TARGET_SECONDS,
    )
    report.figure(
        "the same for 8 x 10Gi", stage.cost(ask({GPU: 8, MEMORY: "10Gi"})), "s", at_most=TARGET_SECONDS
    )


def measure_writes(report: Report, stage: Stage) -> None:
    """From a pod's creation until its offer is free again, but for what a real kubelet would write."""
    site, count = stage.site, report.size(3, 1)
    stage.fill(0, 0)
    idle = stage.node.offers()
    before = site.requests()
    for _ in range(count):
        verdict = stage.pods.place({MEMORY: "10Gi"})
        uid = site.ns.api.get("resourceclaims", verdict.claims[0])["metadata"]["uid"]
        claim = Claim(site.ns.name, uid, verdict.claims[0])
        assert not stage.kubelet.prepare(claim)
        wait_for("less room", lambda: stage.node.offers() != idle)
        assert not stage.kubelet.unprepare(claim)
        stage.pods.remove([verdict])
        wait_for("the room to be back", lambda: stage.node.offers() == idle)
    for (verb, resource), requests in sorted((site.requests() - before).items()):
        if verb in WRITES and resource not in ("leases", "endpoints", "endpointslices"):
            report.figure(f"writes for a pod: {verb} {resource}", requests / count)


def measure(report: Report) -> None:
    with new_site() as site:
        pods = Pods(site)
        with new_stage(site, pods, H100, 8) as stage:
            measure_writes(report, stage)
            everything = distinct_requests(site, report.size(list(range(1, 33)), [1, 8]))
            sweep(report, stage, 8, everything, TARGET_SECONDS)
            measure_near_misses(report, stage)

        some = distinct_requests(site, report.size([1, 2, 4, 8, 9, 32], [1]))
        for kind in OTHER_KINDS:
            with new_stage(site, pods, kind, 8) as stage:
                sweep(report, stage, 8, some, TARGET_SECONDS)
        with new_stage(site, pods, H100, 16) as stage:
            sweep(report, stage, 16, distinct_requests(site, report.size([1, 8, 16, 17], [16])), None)
