"""The virtual clock against release 0.1.0, which is built beside the tree and run in turn with it."""
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.benchmark import require
from bench.figure import Figure
from harness import BUILD, ROOT
from harness.daemon import Settings, as_toml
from harness.lab import Lab
from harness.scenario import Run, leaf_spine, ns3_reference, table, workload

NAME = "virtual-fabric"
TITLE = "the virtual clock against release 0.1.0, and two threads against one"
MOST_ROUNDS = 6  # each takes half a minute, and six give an interval
RELEASE = "772e82a"
SPRAYED: Settings = {"payload": "elided", "switch.load_balancer": "themis", "rnic.recovery": "nic-sr",
                     "rnic.path_mtu": 4096}
CASES = {"permutation": SPRAYED | table("topology", kind="fat-tree", k=16) | workload("permutation", size="2MB"),
         "Alltoall": SPRAYED | leaf_spine(16, 16, 16, rate="400Gbps") | {"switch.buffer": "64MB"}
         | workload("alltoall", size="16MB", groups=16)}


def build_release() -> Path:
    folder = ROOT / "build-release"
    if not (folder / "dev").exists():
        folder.mkdir(exist_ok=True)
        source = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=False)
        require(source.returncode == 0, f"this clone lacks the release's commit, {RELEASE}")
        subprocess.run(["tar", "-x"], cwd=folder, input=source.stdout, check=True)
    subprocess.run([folder / "dev", "build", "apps/spindrift"], check=True)
    return folder / "build"


def time_run(build: Path, scenario: Settings, *flags: str) -> tuple[Any, int]:
    """Gives its timing.json, and the data packets that it carried."""
    with Lab(build) as lab:
        result = Run(lab, lab.write("case.toml", as_toml(scenario)), *flags).finish()
        return result.timing, result.summary["rnic"]["data_packets"]


def compare(name: str, scenario: Settings, release: Path, rounds: int) -> list[Figure]:
    speed = Figure(f"{name}, one thread", "times the release", 2.5)
    threads = Figure(f"{name}, two threads", "times one", 1.6)
    rate = Figure(f"{name}, one thread", "million events a second")
    memory = Figure(f"{name}, peak memory", "MB", 140 if name == "permutation" else None, False)
    for _ in range(rounds):
        (old, old_packets), (one, packets), (two, _) = (
            time_run(release, scenario), *(time_run(BUILD, scenario, "--threads", count) for count in "12"))
        require(abs(packets / old_packets - 1) < 0.01, "the two builds did not carry the same traffic")
        speed.values.append(old["wall_s"] / one["wall_s"])
        threads.values.append(one["wall_s"] / two["wall_s"])
        rate.values.append(one["events"] / one["wall_s"] / 1e6)
        memory.values.append(one["peak_memory_bytes"] / 1e6)
    return [speed, threads, rate, memory]


def measure(rounds: int, seconds: float) -> list[Figure]:
    cases = dict(CASES)
    if test_data := os.environ.get("SPINDRIFT_TEST_DATA"):
        cases["storage_50"] = ns3_reference(Path(test_data).resolve(), "storage_50")
        del cases["storage_50"]["like"]  # which the release does not know
    else:
        print(f"{NAME}: SPINDRIFT_TEST_DATA is not set, so storage_50 is skipped", file=sys.stderr)
    release = build_release()
    return [figure for name, scenario in cases.items()
            for figure in compare(name, scenario, release, min(rounds, MOST_ROUNDS))]
