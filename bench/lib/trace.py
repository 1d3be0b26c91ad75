"""The Alibaba trace, drawn by the protocol of "Beware of Fragmentation"."""

import csv
import json
import random
import tempfile
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from e2e.harness import BUILD, run

DATA = Path(__file__).parents[1] / "data"
CARD = 1000
DEMAND = 1.3


@dataclass(frozen=True)
class Node:
    sn: str
    cpu_milli: int
    memory_mib: int
    gpu: int
    model: str


@dataclass(frozen=True)
class Pod:
    name: str
    cpu_milli: int
    memory_mib: int
    num_gpu: int
    gpu_milli: int

    @property
    def demand(self) -> int:
        return self.num_gpu * self.gpu_milli


def _read(file: str, kind: type) -> list[Any]:
    rows = csv.DictReader((DATA / file).read_text().splitlines())
    return [kind(*(each.type(row[each.name]) for each in fields(kind))) for row in rows]


def nodes() -> list[Node]:
    return _read("openb_node_list_gpu_node.csv", Node)


def pods() -> list[Pod]:
    return _read("openb_pod_list_default.csv", Pod)


def capacity(cluster: list[Node]) -> int:
    return CARD * sum(node.gpu for node in cluster)


def draw(seed: int, one_in: int = 1) -> tuple[list[Node], list[Pod]]:
    """The trace in random order, then copies of its pods until the next would take demand past 130%."""
    rng, cluster, trace = random.Random(seed), nodes()[::one_in], pods()
    drawn = rng.sample(trace, len(trace) // one_in)
    room = DEMAND * capacity(cluster) - sum(pod.demand for pod in drawn)
    while (pod := rng.choice(trace)).demand <= room:
        drawn.append(pod)
        room -= pod.demand
    return cluster, [replace(pod, name=f"pod-{number}") for number, pod in enumerate(drawn)]


def replay(cluster: list[Node], arrivals: list[Pod], *options: str) -> Any:
    with tempfile.TemporaryDirectory(prefix="gpucarve-") as folder:
        tables = {"nodes": list(map(asdict, cluster)), "pods": list(map(asdict, arrivals))}
        for name, rows in tables.items():
            with Path(folder, name).open("w") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
        files = [f"--{name}={folder}/{name}" for name in tables]
        return json.loads(
            run(BUILD / "gpucarve", "replay", *files, "-o", "json", *options, timeout=600).stdout
        )


def allocation(cluster: list[Node], arrivals: list[Pod], placed: list[bool]) -> float:
    """The percentage of the cards that placed pods asked for: its mean while demand rounds to 130%."""
    demand, allocated, samples = 0, 0, []
    total = capacity(cluster)
    for pod, is_placed in zip(arrivals, placed, strict=True):
        demand += pod.demand
        allocated += pod.demand * is_placed
        if round(100 * demand / total) == round(100 * DEMAND):
            samples.append(100 * allocated / total)
    return sum(samples) / len(samples) if samples else 100 * allocated / total
