"""Runs dpdk-testpmd, which shows what a port can do with next to no work per packet."""
import math
import re
from functools import partial
from statistics import mean
from typing import Callable

from bench.benchmark import Measure, require
from harness.lab import Lab
from harness.process import Process

# Which is fastest depends on the port, the frame size and the machine, so all are tried.
BURSTS = (16, 32, 64, 128)


def at_each_burst(mode: str, measure: Callable[..., float]) -> dict[str, Measure]:
    return {f"testpmd {mode}, burst {burst}": partial(measure, burst=burst) for burst in BURSTS}


def start(lab: Lab, cpu: int, device: str, burst: int, *options: str) -> Process:
    # The main lcore sleeps between reports, so it can share the forwarding lcore's CPU. The pool is well above
    # a looping capture's length: that port holds an mbuf per frame, and starves in silence without spares.
    lab.environment["RUNTIME_DIRECTORY"] = str(lab.folder)
    return lab.start("stdbuf", "-oL", "dpdk-testpmd", f"--lcores=0@{cpu},1@{cpu}", "--no-huge", "-m", "512",
                     "--no-pci", "--no-shconf", "--no-telemetry", f"--vdev={device}", "--",
                     "--total-num-mbufs=8192", "--mbcache=512", f"--burst={burst}", "--no-mlockall",
                     "--stats-period=1", *options)


def packets_per_second(testpmd: Process, direction: str, seconds: float) -> float:
    """The mean of testpmd's own reports for "Rx" or "Tx", less the first with traffic, which may be partial."""
    def reports() -> list[int]:
        rates = [int(rate) for rate in re.findall(rf"{direction}-pps:\s*(\d+)\s", testpmd.stdout)]
        first = next((n for n, rate in enumerate(rates) if rate), len(rates))
        return rates[first + 1:]

    wanted = math.ceil(seconds)
    for count in range(1, wanted + 1):
        testpmd.wait_until(lambda: len(reports()) >= count, "testpmd to report traffic")
    rates = reports()[:wanted]
    require(all(rates), "testpmd stalled")
    return mean(rates)
