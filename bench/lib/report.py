"""What a benchmark's `measure(report)` takes its sizes from, and gives its figures to."""

from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


def show(value: float, unit: str) -> str:
    digits = 4 if unit in ("x", "%") else 3
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{digits}g}"
    return number + (unit if unit in ("", "x", "%") else f" {unit}")


@dataclass
class Report:
    quick: bool
    seed: int
    missed: list[str] = field(default_factory=list)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def note(self, text: str) -> None:
        print(text, flush=True)

    def figure(
        self,
        label: str,
        value: float,
        unit: str = "",
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """The unit of a ratio is "x". Targets are for the full sizes, so a quick run misses none."""
        target, met = "", True
        if at_most is not None:
            target, met = f"at most {show(at_most, unit)}", value <= at_most
        elif at_least is not None:
            target, met = f"at least {show(at_least, unit)}", value >= at_least
        if target and not self.quick:
            target += ": met" if met else ": MISSED"
            self.missed += [] if met else [label]
        self.note(f"  {label:<72}{show(value, unit):>12}   {target}".rstrip())
