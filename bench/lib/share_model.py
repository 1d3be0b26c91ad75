"""Models of packing fractions onto cards. A size is in thousandths of a card."""

import random
from collections import Counter

from .trace import CARD, pods


def draw(count: int, seed: int) -> list[int]:
    counts = Counter(pod.gpu_milli for pod in pods() if 0 < pod.gpu_milli < CARD)
    sizes, weights = zip(*sorted(counts.items()), strict=True)
    return random.Random(seed).choices(sizes, weights, k=count)


def in_parts(size: int, parts: int) -> int:
    """How many of a card's equal parts it needs."""
    return -(-size * parts // CARD)


def first_fit(sizes: list[int], parts: int = CARD) -> int:
    """The cards needed if each size is rounded up to a number of parts."""
    free: list[int] = []
    for size in sizes:
        needed = in_parts(size, parts)
        card = next((card for card, room in enumerate(free) if room >= needed), len(free))
        if card == len(free):
            free.append(parts)
        free[card] -= needed
    return len(free)


def best_equal_shares(sizes: list[int]) -> int:
    """As NVIDIA's device plugin has them: a pod gets one share, and one that needs more gets a whole card."""

    def cards(replicas: int) -> int:
        sharing = sum(in_parts(size, replicas) == 1 for size in sizes)
        return len(sizes) - sharing + -(-sharing // replicas)

    return min(map(cards, range(1, 49)))
