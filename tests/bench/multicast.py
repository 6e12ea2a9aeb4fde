"""What a multicast copy costs the switch engine on DPDK's mbufs, and what its group table weighs."""
import json
from typing import Any

from bench.benchmark import require
from bench.figure import Figure
from harness import BUILD
from harness.lab import Lab

NAME = "multicast"
TITLE = "the switch engine copies packets to 8 members, and holds 1,000 groups on 64 ports"
SIZES = {"256 B": 256, "4 KiB": 4096}
MIB = 1 << 20


def run_engine(*arguments: str) -> Any:
    with Lab() as lab:
        return json.loads(lab.run(BUILD / "tests/switch/multicast_bench", *arguments).stdout)


def nanoseconds_per_copy(kind: str, size: int, seconds: float) -> float:
    counts = run_engine(kind, str(size), str(seconds))
    require(counts["sent"] == counts["offered"] and counts["leaked"] == 0, f"copies were lost or leaked: {counts}")
    require(counts["shared"] == (counts["sent"] if kind == "shared" else 0), f"not every copy was {kind}: {counts}")
    return float(counts["cpu_seconds"] / counts["sent"] * 1e9)


def measure(rounds: int, seconds: float) -> list[Figure]:
    costs: dict[tuple[str, str], list[float]] = {(kind, size): [] for kind in ("shared", "whole") for size in SIZES}
    for _ in range(rounds):
        for (kind, size), values in costs.items():
            values.append(nanoseconds_per_copy(kind, SIZES[size], seconds))
    spreads = [max(pair) / min(pair) for pair in zip(*(costs["shared", size] for size in SIZES))]
    table = run_engine("table")
    require(table["groups"] == 1000 and table["heap_bytes"] > 0, f"the table was not weighed: {table}")
    return [*(Figure(f"a {kind} copy of {size}", "ns", None, False, values) for (kind, size), values in costs.items()),
            Figure("shared, dearer over cheaper", "", 1.25, False, spreads),
            Figure("the table's heap", "MiB", 2, False, [table["heap_bytes"] / MIB], is_exact=True),
            Figure("multicast_table_bytes", "MiB", 2, False, [table["counted_bytes"] / MIB], is_exact=True)]
