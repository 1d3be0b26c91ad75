"""Models of jobs that come and go on 8 H100s. A size is in units of 10 GB, and a refused job is lost."""

import functools
import heapq
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import yaml
from e2e.harness import BUILD, run

CARDS = 8
UNITS = 8  # of a card
WEIGHTS = {1: 40, 2: 30, 4: 20, 8: 10}
LOAD = 0.8

Held = TypeVar("Held")


@dataclass(frozen=True)
class Job:
    start: float
    end: float
    size: int


class Host(Protocol[Held]):
    def take(self, size: int) -> Held | None: ...
    def give_back(self, held: Held) -> None: ...


def trace(count: int, seed: int, nodes: int = 1) -> list[Job]:
    """Arrivals are a Poisson process, and durations are exponential."""
    choices = random.Random(seed)
    rate = LOAD * nodes * CARDS * UNITS * sum(WEIGHTS.values()) / sum(size * w for size, w in WEIGHTS.items())
    jobs, now = [], 0.0
    for _ in range(count):
        now += choices.expovariate(rate)
        (size,) = choices.choices(list(WEIGHTS), list(WEIGHTS.values()))
        jobs.append(Job(now, now + choices.expovariate(1), size))
    return jobs


def play(jobs: list[Job], host: Host[Held]) -> list[bool]:
    """Whether each job was accepted."""
    running: list[tuple[float, int, Held]] = []
    accepted = []
    for number, job in enumerate(jobs):
        while running and running[0][0] <= job.start:
            host.give_back(heapq.heappop(running)[2])
        held = host.take(job.size)
        accepted.append(held is not None)
        if held is not None:
            heapq.heappush(running, (job.end, number, held))
    return accepted


def percent_of_memory(jobs: list[Job], accepted: list[bool]) -> float:
    return 100 * sum(job.size for job in itertools.compress(jobs, accepted)) / sum(job.size for job in jobs)


class Unfragmented:
    """Any job fits while the nodes have that much memory free."""

    def __init__(self, nodes: int = 1) -> None:
        self._free = nodes * CARDS * UNITS

    def take(self, size: int) -> int | None:
        if size > self._free:
            return None
        self._free -= size
        return size

    def give_back(self, held: int) -> None:
        self._free += held


@functools.cache
def starts() -> dict[int, list[int]]:
    """Where a piece of each size can start, in the order in which gpucarve offers them."""
    command = ("template", "--gpus", "h100-80gb:1", "--for", "resourceslices")
    found: dict[int, list[int]] = {size: [] for size in WEIGHTS}
    for resource_slice in yaml.safe_load(run(BUILD / "gpucarve", *command).stdout)["items"]:
        for device in resource_slice["spec"].get("devices", []):
            attributes = device["attributes"]
            if "fitsUpToPPM" in attributes:
                start = int(device["name"].rpartition("-")[2]) if "profile" in attributes else 0
                found[attributes["fitsUpToPPM"]["int"] * UNITS // 1_000_000].append(start)
    return found


class OnDemand:
    """Cuts the first slice that fits, from the cards in the order that `order` gives for each job."""

    def __init__(self, order: Callable[[], Sequence[int]] = lambda: range(CARDS)) -> None:
        self._order = order
        self._taken = 0  # a bit for each unit

    def take(self, size: int) -> int | None:
        for card, start in itertools.product(self._order(), starts()[size]):
            units = (1 << size) - 1 << card * UNITS + start
            if not self._taken & units:
                self._taken |= units
                return units
        return None

    def give_back(self, held: int) -> None:
        self._taken &= ~held


class Fixed:
    """So many slices of each size. A job takes the smallest free one that holds it, if `larger` allows."""

    def __init__(self, counts: Sequence[int], larger: bool) -> None:
        self._free = dict(zip(WEIGHTS, counts, strict=True))
        self._serving = {size: [s for s in WEIGHTS if s == size or (larger and s > size)] for size in WEIGHTS}

    def take(self, size: int) -> int | None:
        for serving in self._serving[size]:
            if self._free[serving]:
                self._free[serving] -= 1
                return serving
        return None

    def give_back(self, held: int) -> None:
        self._free[held] += 1


def fixed_layouts() -> set[tuple[int, ...]]:
    """The counts of each size in every layout of the node that leaves no room for another slice."""
    halves = itertools.product([(4, 0, 0), (2, 1, 0), (0, 2, 0), (0, 0, 1)], repeat=2)
    card = {(min(a[0] + b[0], 7), a[1] + b[1], a[2] + b[2], 0) for a, b in halves} | {(0, 0, 0, 1)}
    layouts: set[tuple[int, ...]] = {(0, 0, 0, 0)}
    for _ in range(CARDS):
        layouts = {tuple(map(sum, zip(layout, more, strict=True))) for layout in layouts for more in card}
    return layouts


def best_fixed(jobs: list[Job]) -> tuple[float, tuple[int, ...]]:
    """Chosen in hindsight, for this very trace."""
    return max(
        (percent_of_memory(jobs, play(jobs, Fixed(layout, larger))), layout)
        for layout in fixed_layouts()
        for larger in (False, True)
    )
