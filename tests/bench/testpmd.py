"""Runs dpdk-testpmd, which shows what a port can do with next to no work per packet."""
import re
import time
from functools import partial
from typing import Callable, Sequence

from bench.benchmark import Contender, Running
from harness.lab import Lab
from harness.process import Process

# Which is fastest depends on the port, the frame size and the machine, so all are tried.
BURSTS = (16, 32, 64, 128)
# Spindrift's own for a port with the default MTU.
BUFFER_BYTES = 9216
# An mbuf as large as memif's buffer saves chaining. testpmd checks --txpkts against it, so it comes first.
JUMBO_MBUFS = f"--mbuf-size={BUFFER_BYTES + 128}"


def at_each_burst(mode: str, contender: Callable[..., Running]) -> dict[str, Contender]:
    return {f"testpmd {mode}, burst {burst}": partial(contender, burst=burst) for burst in BURSTS}


def start(lab: Lab, cpu: int, devices: Sequence[str], burst: int, *options: str) -> Process:
    # The main lcore sleeps between commands, so it can share the forwarding lcore's CPU. The pool is well above
    # a looping capture's length: that port holds an mbuf per frame, and starves in silence without spares.
    testpmd = lab.start("stdbuf", "-oL", "dpdk-testpmd", f"--lcores=0@{cpu},1@{cpu}", "--no-huge", "-m", "512",
                        "--no-pci", "--no-shconf", "--no-telemetry", *(f"--vdev={device}" for device in devices), "--",
                        "--total-num-mbufs=8192", "--mbcache=512", f"--burst={burst}", "--no-mlockall",
                        "--interactive", "--auto-start", "--disable-link-check", *options)
    testpmd.wait_for_output("packet forwarding - ports")
    return testpmd


def rates(testpmd: Process, direction: str, ports: int, seconds: float) -> list[int]:
    """Packets a second by port, for "Rx" or "Tx". Each report covers the time since the one before."""
    def reports() -> list[str]:
        return re.findall(rf"{direction}-pps:\s*(\d+)\s", testpmd.stdout)

    wanted = len(reports()) + 2 * ports
    testpmd.type("show port stats all")
    time.sleep(seconds)
    testpmd.type("show port stats all")
    testpmd.wait_until(lambda: len(reports()) >= wanted, "testpmd to report")
    return [int(rate) for rate in reports()[-ports:]]


def forwarding(lab: Lab, cpu: int, devices: Sequence[str], burst: int, *options: str) -> Running:
    """In Mpps."""
    testpmd = start(lab, cpu, devices, burst, "--forward-mode=mac", "--no-flush-rx", *options)
    return Running(lambda seconds: sum(rates(testpmd, "Tx", len(devices), seconds)) / 1e6)
