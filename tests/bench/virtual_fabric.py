"""The virtual clock's cost. It has no peer here, so these are absolute figures of this machine."""
import os
import sys
from pathlib import Path

from bench.benchmark import require
from bench.figure import Figure
from harness import ROOT
from harness.lab import Lab
from harness.scenario import Run, ns3_reference, run

NAME = "virtual-fabric"
TITLE = "the virtual clock on storage_50 (from SPINDRIFT_TEST_DATA) and on a fat-tree of 1,024 hosts"
MOST_ROUNDS = 6  # each takes half a minute, and six give an interval
HOSTS_PER_LEAF = 16
ARRIVALS_SECONDS = 0.002


def data_packet_hops(result: Run) -> int:
    """Each data packet once for every link that it crossed. ACKs are simulated too, but not counted."""
    flows = result.rows("flows.csv")
    packets = [max(1, -(-int(flow["bytes"]) // 1024)) for flow in flows]
    require(sum(packets) == result.summary["rnic"]["data_packets"], "the flows do not add up to the packets sent")
    return sum(count * (2 if int(flow["src"]) // HOSTS_PER_LEAF == int(flow["dst"]) // HOSTS_PER_LEAF else 4)
               for count, flow in zip(packets, flows))


def repeat_flows(source: Path, times: int) -> str:
    rows = [line.split() for line in source.read_text().splitlines()[1:] if line.strip()]
    lines = [f"{' '.join(row[:-1])} {float(row[-1]) + turn * ARRIVALS_SECONDS:.9f}"
             for turn in range(times) for row in rows]
    return "\n".join([str(len(lines)), *lines])


def storage_50(test_data: Path, rounds: int) -> list[Figure]:
    speed = Figure("storage_50", "million data packet-hops a CPU second", 3, True)
    memory = Figure("storage_50, peak memory", "MiB", 311, False)
    growth = Figure("ten times its flows", "times the CPU", 12, False)
    scenario = ns3_reference(test_data, "storage_50")
    for _ in range(rounds):
        with Lab() as lab:
            once = run(lab, scenario, name="once")
            longer = lab.write("longer.txt", repeat_flows(test_data / "ns3-reference/storage_50.flows.txt", 10))
            tenfold = run(lab, scenario | {"workload.w.file": str(longer)}, name="tenfold")
            speed.values.append(data_packet_hops(once) / once.timing["cpu_s"] / 1e6)
            memory.values.append(once.timing["peak_memory_bytes"] / 2**20)
            growth.values.append(tenfold.timing["cpu_s"] / once.timing["cpu_s"])
    return [speed, memory, growth]


def fat_tree(rounds: int) -> list[Figure]:
    start = Figure("fat-tree, start", "s", 3, False)
    memory = Figure("fat-tree, peak memory", "MiB", 2048, False)
    for _ in range(rounds):
        with Lab() as lab:
            timing = run(lab, ROOT / "configs/scenarios/fat-tree.toml").timing
            start.values.append(timing["startup_s"])
            memory.values.append(timing["peak_memory_bytes"] / 2**20)
    return [start, memory]


def measure(rounds: int, seconds: float) -> list[Figure]:
    rounds = min(rounds, MOST_ROUNDS)
    test_data = os.environ.get("SPINDRIFT_TEST_DATA")
    if not test_data:
        print(f"{NAME}: SPINDRIFT_TEST_DATA is not set, so storage_50 is skipped", file=sys.stderr)
    return (storage_50(Path(test_data).resolve(), rounds) if test_data else []) + fat_tree(rounds)
