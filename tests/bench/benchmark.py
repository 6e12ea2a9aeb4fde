"""What a benchmark is, and how its rounds become a result."""
import sys
from dataclasses import dataclass, field
from statistics import median
from typing import Callable

from harness.lab import Lab

# Runs a program for about this many seconds, and returns its rate in the benchmark's unit.
Measure = Callable[[Lab, float], float]


class WorkNotDone(Exception):
    """The run dropped or failed something, so its rate means nothing."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise WorkNotDone(complaint)


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    unit: str
    target_ratio: float
    spindrift: Measure
    peers: dict[str, Measure]  # one peer under several settings, of which the fastest counts
    beside: dict[str, Measure] = field(default_factory=dict)  # shown for scale only
    obstacle: str | None = None  # why it cannot run on this machine


@dataclass(frozen=True)
class Result:
    benchmark: Benchmark
    rates: dict[str, list[float]]  # by contender, then by round

    @property
    def best_peer(self) -> str:
        return max(self.benchmark.peers, key=lambda peer: median(self.rates[peer]))

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.rates["spindrift"], self.rates[self.best_peer])]

    @property
    def meets_target(self) -> bool:
        return median(self.ratios) >= self.benchmark.target_ratio


def measure_once(measure: Measure, seconds: float) -> float:
    with Lab() as lab:
        try:
            return measure(lab, seconds)
        except Exception:
            print(lab.transcript(), file=sys.stderr)
            raise


def run(benchmark: Benchmark, rounds: int, seconds: float) -> Result:
    """Contenders take turns, since a machine's speed drifts: the latency between two cores can change fourfold."""
    contenders = {"spindrift": benchmark.spindrift, **benchmark.peers, **benchmark.beside}
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(1, rounds + 1):
        for name, measure in contenders.items():
            rates[name].append(measure_once(measure, seconds))
            print(f"{benchmark.name} {number}/{rounds}: {name}: {rates[name][-1]:.2f} {benchmark.unit}",
                  file=sys.stderr)
    return Result(benchmark, rates)
