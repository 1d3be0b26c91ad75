"""A kill or an error at any step of prepare, unprepare or a change of policy costs nothing.

The steps are found by running the operation once. `make test` tries a seeded sample of the cases, and
`make soak` sets GPUCARVE_CRASHES=all. The test is the kubelet here, since a real one retries after a minute.
"""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

import pytest

from .books import wait_books
from .disturbances import CHANGES, VICTIMS, Call, disturb, errors_of, points_of
from .hardware import cards, layouts, open_offers, policy
from .harness import wait_for
from .kubelet import Kubelet

EVERY_CASE = os.environ.get("GPUCARVE_CRASHES") == "all"
SAMPLE = 12
SETTLE_SECONDS = 2  # No change comes sooner, and looking for it on many nodes would cost a core.
POLICY_LABEL = "nvidia.com/device-plugin.config"


def succeed(call, claim):
    errors = []
    wait_for(f"success after {errors}", lambda: errors.append(call(claim)) or not errors[-1])


class Scene:
    """The first card is worked on. The second has a slice of ours in use and one of others, and neither may
    be touched: a slice that was made again would have a new UUID."""

    def __init__(self, node, ns, rule):
        self.node, self.kubelet = node, Kubelet(node, ns)
        node.sim("create", "--gpus", "h100-80gb:2", "--quirk", "fresh-mig-uuids")
        node.smi("-i", "1", "-mig", "1")
        node.smi("mig", "-i", "1", "-cgi", "2g.20gb:0", "-C")
        node.write_policy(policy({"match": {"index": [0]}, **rule}))
        node.start("--poll-interval=3600")
        self.card, other = (card["uuid"] for card in cards(node))
        self.bystander = self.kubelet.allocate("gpu-1-mig-3g40gb-9-4")
        succeed(self.kubelet.prepare, self.bystander)
        self.untouched = cards(node)[1]
        self.other_slices = {(other, "2g.20gb", 0)}

    def check(self, *claims, layout=()):
        fixed = {(self.card, profile, start) for profile, start in layout}
        wait_books(self.node, [self.bystander, *claims], self.other_slices | fixed)
        assert cards(self.node)[1] == self.untouched


class Prepare(Scene):
    """`before` is an offer whose use leaves the card in the mode from which the prepare is to start."""

    def __init__(self, node, ns, rule, offer, before=None, layout=()):
        super().__init__(node, ns, rule)
        self.layout = layout
        self.claim = self.kubelet.allocate(offer)
        self.before = before and self.kubelet.allocate(before)

    def arrange(self):
        if self.before:
            succeed(self.kubelet.prepare, self.before)
            succeed(self.kubelet.unprepare, self.before)
        self.check(layout=self.layout)

    def operate(self):
        return self.kubelet.prepare(self.claim)

    def recover(self, retry):
        """The kubelet tries again, unless the pod was deleted meanwhile."""
        if retry:
            succeed(self.kubelet.prepare, self.claim)
            self.check(self.claim, layout=self.layout)
        succeed(self.kubelet.unprepare, self.claim)
        self.check(layout=self.layout)


class Unprepare(Prepare):
    def arrange(self):
        succeed(self.kubelet.prepare, self.claim)

    def operate(self):
        return self.kubelet.unprepare(self.claim)


class ColdUnprepare(Unprepare):
    """A new worker knows nothing of the card, and has to load NVML."""

    def arrange(self):
        super().arrange()
        for pid in self.node.daemon.descendants:
            os.kill(pid, signal.SIGKILL)
        wait_for("the worker to end", lambda: not self.node.daemon.descendants)


class PolicyChange(Scene):
    HALVES = (("4g.40gb", 0), ("3g.40gb", 4))

    def __init__(self, node, ns):
        first = {"match": {"index": [0]}}
        node.write_policy(policy(first | {"mig": {"2g.20gb": 1, "3g.40gb": 1}}), "mixed")
        super().__init__(node, ns, {"mig": {"4g.40gb": 1, "3g.40gb": 1}})
        self.claim = self.kubelet.allocate("gpu-0-mig-3g40gb-9-4")
        succeed(self.kubelet.prepare, self.claim)
        self.kept = cards(node)[0]["slices"][-1]

    def change_to(self, name, profile):
        self.node.set_labels({POLICY_LABEL: name})
        time.sleep(SETTLE_SECONDS * (profile not in layouts(self.node)[0]))
        wait_for(profile, lambda: profile in layouts(self.node)[0])
        wait_for("both offers", lambda: sum("gpu-0" in offer for offer in open_offers(self.node)) == 2)
        return ""

    def arrange(self):
        self.change_to(None, "4g.40gb")
        self.check(self.claim, layout=self.HALVES)

    def operate(self):
        return self.change_to("mixed", "2g.20gb")

    def recover(self, retry):
        slices = {(piece["profile"], piece["start"]) for piece in cards(self.node)[0]["slices"]}
        assert sorted(profile for profile, _ in slices) == ["2g.20gb", "3g.40gb"]
        self.check(self.claim, layout=slices)
        assert self.kept in cards(self.node)[0]["slices"]


SLICE, WHOLE = "gpu-0-mig-3g40gb-9-4", "gpu-0"
MPS = ({"mps": "on"}, "gpu-0-mps-2of8-0")
TIMED = ({"timeSlicing": {"replicas": 2, "interval": "long"}}, "gpu-0-ts-1of2-0")
MPS_IN_SLICE = (
    {"mig": {"7g.80gb": 1}, "mps": "on"},
    "gpu-0-mig-7g80gb-0-0-mps-2of8-0",
    None,
    [("7g.80gb", 0)],
)
SCENES = {
    "prepare a slice": (Prepare, {}, SLICE, WHOLE),
    "unprepare a slice": (Unprepare, {}, SLICE),
    "unprepare a slice with a new worker": (ColdUnprepare, {}, SLICE),
    "prepare a card in MIG mode": (Prepare, {}, WHOLE, SLICE),
    "prepare an MPS share": (Prepare, *MPS),
    "unprepare an MPS share": (Unprepare, *MPS),
    "prepare a share of a slice": (Prepare, *MPS_IN_SLICE),
    "unprepare a share of a slice": (Unprepare, *MPS_IN_SLICE),
    "prepare a time-sliced share": (Prepare, *TIMED),
    "unprepare a time-sliced share": (Unprepare, *TIMED),
    "change a layout": (PolicyChange,),
}


def is_change(point, harm):
    return CHANGES.search(point.name) if isinstance(point, Call) else point.writer == harm


def cases_of(points):
    """Gives every case, and how many of them must come to their point. The sample comes first."""
    kills = [(point, victim) for point in points for victim in VICTIMS]
    errors = [
        (point, error) for point in points if isinstance(point, Call) for error in errors_of(point.name)
    ]
    cases = kills + errors
    if EVERY_CASE:
        return cases, int(0.9 * len(cases))

    rng = random.Random(os.environ.get("GPUCARVE_SEED", "1"))

    def sample(cases, count):
        """Half are at the points that change something."""
        hot = [case for case in cases if is_change(*case)]
        cold = [case for case in cases if not is_change(*case)]
        return [case for each in (hot, cold) for case in rng.sample(each, min(count // 2, len(each)))]

    first = sample(kills, SAMPLE) + sample(errors, SAMPLE)
    rest = [case for case in cases if case not in first]
    return first + rng.sample(rest, len(rest)), min(len(first), len(cases) // 2)


def try_cases(scene, queue, struck, wanted):
    """The daemon also writes in the background, so a point of the first run may never come again. The next
    case then takes its place."""
    while EVERY_CASE or len(struck) < wanted:
        try:
            number, (point, harm) = queue.get_nowait()
        except Empty:
            return
        try:
            scene.arrange()
            if disturb(scene.node, scene.card, scene.operate, point, harm):
                struck.append(number)
            scene.recover(retry=number % 2)
        except AssertionError as error:
            raise AssertionError(f"on {scene.node.name}, after {harm} at {point}: {error}") from error


@pytest.mark.parametrize("name", SCENES)
def test_the_books_agree_after_a_kill_or_an_error_at_any_step(new_fake_node, ns, name):
    kind, *arguments = SCENES[name]
    # A change of policy waits seconds for the cluster to settle, so many nodes wait side by side.
    nodes = (24 if EVERY_CASE else 9) if kind is PolicyChange else 2
    scenes = [kind(new_fake_node(), ns, *arguments) for _ in range(nodes)]
    first = scenes[0]
    first.arrange()
    points = points_of(first.node, first.card, first.operate)
    first.recover(retry=True)
    assert any(CHANGES.search(point.name) for point in points) or "share of a slice" in name

    queue, struck = SimpleQueue(), []
    cases, wanted = cases_of(points)
    for case in enumerate(cases):
        queue.put(case)
    with ThreadPoolExecutor(len(scenes)) as pool:
        list(pool.map(lambda scene: try_cases(scene, queue, struck, wanted), scenes))
    print(f"\n{name}: {len(points)} points, {len(cases)} cases, {len(struck)} tried at their point")
    assert len(struck) >= wanted
