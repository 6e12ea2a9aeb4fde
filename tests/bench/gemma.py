"""What Gemma keeps of the switch engine's packet rate under ECMP, at each switch of a path."""
from typing import Any, Callable

from bench.benchmark import Benchmark, afresh, require
from bench.engine import run_engine
from harness.lab import Lab


def mpps(counts: Any) -> float:
    """Control frames are overhead, and do not count."""
    return float(counts["requests"] / counts["cpu_seconds"] / 1e6)


def check_source(counts: Any) -> None:
    require(counts["rx_packets"] > 1.099 * counts["requests"], f"not a report for every tenth request: {counts}")
    require(counts["reroutes"] > counts["requests"] / 2000, f"too few flows moved: {counts}")
    require(counts["unanswered_moves"] == 0, f"not every move was answered: {counts}")


def check_spine(counts: Any) -> None:
    require(counts["control_frames"] == counts["requests"] // 10, f"not a report for every tenth request: {counts}")


def check_destination(counts: Any) -> None:
    require(counts["held_packets"] > counts["requests"] / 2000, f"too few packets were held: {counts}")
    require(counts["hold_timeouts"] == counts["hold_queue_shortages"] == 0, f"a flow was reordered: {counts}")


def benchmark(name: str, place: str, title: str, check: Callable[[Any], None]) -> Benchmark:
    def measure(lab: Lab, seconds: float) -> float:
        counts = run_engine(lab, seconds, place, "gemma")
        check(counts)
        return mpps(counts)

    return Benchmark(name=name, title=title, unit="Mpps", target_ratio=0.7, spindrift=afresh(measure),
                     peers={"ecmp": afresh(lambda lab, seconds: mpps(run_engine(lab, seconds, place, "ecmp")))})


BENCHMARKS = [
    benchmark("gemma", "source", "a ToR's engine scores and moves 1024 QPs over 4 uplinks", check_source),
    benchmark("gemma-spine", "spine", "a spine's engine reports its queue for every tenth packet", check_spine),
    benchmark("gemma-destination", "destination", "a ToR's engine restores the order of the QPs that move",
              check_destination),
]
