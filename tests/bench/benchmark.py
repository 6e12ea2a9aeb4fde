"""What a benchmark is, and how its contenders' turns become figures."""
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median, mode
from typing import Callable

from bench.cpu_latency import CpuLatency
from bench.figure import FEWEST_ROUNDS, Figure
from harness import BUILD
from harness.lab import Lab

OURS = "spindrift"
TRIAL_ROUNDS = 5
# Latencies within this factor are one state of the machine. Its states are three or four times apart.
SAME_STATE = 2
# Two contenders that do the same work are alike within this.
NO_SLOWER = 0.97


class WorkNotDone(Exception):
    """The run dropped or failed something, so its rate means nothing."""


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise WorkNotDone(complaint)


@dataclass(frozen=True)
class Running:
    """Programs that keep working, and are frozen between their turns."""
    rate: Callable[[float], float]  # over the next so many seconds
    check: Callable[[], None] = lambda: None  # ends them, and may raise WorkNotDone
    settling_seconds: float = 0.02  # to refill the caches, and to get over the timers that ran out


Contender = Callable[[Lab], Running]


def afresh(measure: Callable[[Lab, float], float]) -> Contender:
    """For a program that starts at once, and times itself."""
    return lambda lab: Running(lambda seconds: measure(lab, seconds), settling_seconds=0)


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    unit: str
    target_ratio: float | None
    spindrift: Contender
    peers: dict[str, Contender]  # one peer under several settings, of which the fastest counts
    crosses_cpus: bool = False  # its frames go from one CPU to the other
    obstacle: str | None = None  # why it cannot run on this machine


@dataclass(frozen=True)
class Round:
    ours: float
    theirs: float
    latencies: list[float]  # before, between and after the two turns
    peer: str = ""


class Entrant:
    def __init__(self, stack: ExitStack, contender: Contender, build: Path = BUILD) -> None:
        self.lab = stack.enter_context(Lab(build))
        stack.push(self._explain)
        self._running = contender(self.lab)
        self._running.rate(0.1)
        self.lab.freeze()

    def _explain(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None and kind is not KeyboardInterrupt:
            print(self.lab.transcript()[-20_000:], file=sys.stderr)

    def take_turn(self, seconds: float, probe: CpuLatency) -> float:
        """It takes over from the probe and hands back to it, so that no CPU falls idle."""
        self.lab.thaw()
        probe.freeze()
        time.sleep(self._running.settling_seconds)
        rate = self._running.rate(seconds)
        probe.thaw()
        self.lab.freeze()
        require(rate > 0, "a contender stalled")
        return rate

    def finish(self) -> None:
        self.lab.thaw()
        self._running.check()


def fastest(peers: dict[str, Entrant], seconds: float, probe: CpuLatency) -> str:
    shares: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(TRIAL_ROUNDS if len(peers) > 1 else 0):
        rates = {name: peer.take_turn(seconds, probe) for name, peer in peers.items()}
        for name, rate in rates.items():
            shares[name].append(rate / max(rates.values()))
    return max(peers, key=lambda name: median(shares[name] or [1]))


class Peers:
    """Finds the fastest anew in each state of the machine."""
    def __init__(self, entrants: dict[str, Entrant], minds_state: bool) -> None:
        self.entrants = entrants
        self._minds_state = minds_state
        self._best: dict[float, str] = {}  # by the latency at its trial

    def best(self, seconds: float, probe: CpuLatency) -> str:
        latency = probe.nanoseconds()
        for tried_at, name in self._best.items():
            if is_one_state([latency, tried_at]) or not self._minds_state:
                return name
        self._best[latency] = fastest(self.entrants, seconds, probe)
        return self._best[latency]


def is_one_state(latencies: list[float]) -> bool:
    return max(latencies) < SAME_STATE * min(latencies)


def play_round(ours: Entrant, peers: Peers, ours_first: bool, seconds: float, probe: CpuLatency) -> Round:
    # A rest lets the host move the CPUs, so that the rounds meet each of its states.
    probe.freeze()
    time.sleep(0.02)
    probe.thaw()
    peer = peers.best(seconds, probe)
    theirs = peers.entrants[peer]
    latencies, rates = [probe.nanoseconds()], {}
    for entrant in (ours, theirs) if ours_first else (theirs, ours):
        rates[entrant] = entrant.take_turn(seconds, probe)
        latencies.append(probe.nanoseconds())
    return Round(rates[ours], rates[theirs], latencies, peer)


def by_state(rounds: list[Round]) -> dict[str, list[Round]]:
    """Leaves out the rounds in which the state changed. If it always did, it keeps too few to judge."""
    states: list[list[Round]] = []
    for each in sorted(rounds, key=lambda each: median(each.latencies)):
        if is_one_state(each.latencies):
            if not states or not is_one_state([median(each.latencies), median(states[-1][0].latencies)]):
                states.append([])
            states[-1].append(each)
    return {f", CPUs {median(each.latencies[1] for each in state):.0f} ns apart": state
            for state in states} or {", CPUs unsettled": rounds[:FEWEST_ROUNDS - 1]}


def run(benchmark: Benchmark, rounds: int, seconds: float, other_build: Path | None = None) -> list[Figure]:
    """With another build, the peer is that build's Spindrift."""
    played: list[Round] = []

    def states() -> dict[str, list[Round]]:
        return by_state(played) if benchmark.crosses_cpus else {"": played}

    with ExitStack() as stack:
        probe = stack.enter_context(closing(CpuLatency()))
        ours = Entrant(stack, benchmark.spindrift)
        peers = Peers({"the other build": Entrant(stack, benchmark.spindrift, other_build)} if other_build else
                      {name: Entrant(stack, peer) for name, peer in benchmark.peers.items()}, benchmark.crosses_cpus)
        # A rare state gets some more chances.
        while len(played) < rounds or (FEWEST_ROUNDS <= len(played) < 2 * rounds
                                       and min(map(len, states().values())) < FEWEST_ROUNDS):
            played.append(play_round(ours, peers, len(played) % 2 == 0, seconds, probe))
        probe.freeze()
        for entrant in (ours, *peers.entrants.values()):
            entrant.finish()

    target = NO_SLOWER if other_build else benchmark.target_ratio
    figures = []
    for state, alike in states().items():
        figures += [Figure(OURS + state, benchmark.unit, values=[each.ours for each in alike]),
                    Figure(mode(each.peer for each in alike), benchmark.unit, values=[each.theirs for each in alike]),
                    Figure(f"ratio, of {len(alike)} rounds", "", target,
                           values=[each.ours / each.theirs for each in alike])]
    return figures
