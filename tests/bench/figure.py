"""Samples of one quantity, the confidence interval of their median, and what that says of a target."""
import math
from dataclasses import dataclass, field
from statistics import median

CONFIDENCE = 0.95
FEWEST_ROUNDS = 6  # that give an interval


def interval(values: list[float]) -> tuple[float, float] | None:
    """By the sign test, which assumes no distribution."""
    ordered, count = sorted(values), len(values)
    outside, chance = 0, 0.0
    while (chance := chance + 2 * math.comb(count, outside) / 2**count) <= 1 - CONFIDENCE:
        outside += 1
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@dataclass(frozen=True)
class Figure:
    label: str
    unit: str
    target: float | None = None  # without one, it is shown for scale only
    is_floor: bool = True
    values: list[float] = field(default_factory=list)
    is_exact: bool = False  # a count, which one value settles

    @property
    def bounds(self) -> tuple[float, float] | None:
        return (self.values[0], self.values[0]) if self.is_exact else interval(self.values)

    @property
    def verdict(self) -> str | None:
        if self.target is None:
            return None
        passes = {bound >= self.target if self.is_floor else bound <= self.target for bound in self.bounds or ()}
        return "met" if passes == {True} else "MISSED" if passes == {False} else "inconclusive"

    def __str__(self) -> str:
        bounds = "(too few rounds)" if self.bounds is None else "({:.2f} to {:.2f})".format(*self.bounds)
        judgement = f"  target {'at least' if self.is_floor else 'at most'} {self.target}: {self.verdict}"
        return (f"  {self.label:<40}{median(self.values):8.2f} {self.unit:<5} {'' if self.is_exact else bounds}"
                + ("" if self.target is None else judgement))
