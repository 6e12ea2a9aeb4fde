"""perftest through `spindrift exec`, with both RNICs and their switch on one lcore."""
import re
from functools import partial

from bench.benchmark import Benchmark, require
from harness.lab import Lab
from harness.scenario import run, star, workload
from harness.verbs import LiveFabric, free_tcp_port, on, run_pair

# A scenario's links always have a rate. No CPU comes near this one.
FABRIC = star(2, rate="800Gbps", delay="0us") | {"rnic.path_mtu": 4096}
SEND_LATENCY = "verbs-latency"
SEND_LATENCY_TITLE = "ib_send_lat with 2-byte messages, one way"


def perftest(lab: Lab, *flags: str) -> list[float]:
    """The columns of its result."""
    fabric = LiveFabric(lab, FABRIC)
    port = free_tcp_port()
    command = (*flags, "-F", "-p", str(port))
    client = run_pair(lab, on("fabric/host1", *command), on("fabric/host0", *command, "127.0.0.1"), port)
    require(fabric.stop()["rnic"]["retransmitted_packets"] == 0, "packets were resent")
    rows = re.findall(r"^ *\d+\s+\d+\s+[\d.].*", client.stdout, re.MULTILINE)
    return [float(column) for column in rows[-1].split()]


def write_bandwidth(size: int, lab: Lab, seconds: float) -> float:
    # It measures the middle half of its time.
    return perftest(lab, "ib_write_bw", "-s", str(size), "-D", str(max(round(2 * seconds), 4)), "--report_gbits")[3]


def stream(size: int, lab: Lab, seconds: float) -> float:
    bulk = workload("stream", from_=0, to=1, size=size, duration=f"{seconds}s", verify=False)
    return float(run(lab, FABRIC | bulk, "--clock", "live").summary["workloads"]["w"]["goodput_gbps"])


def median_send_latency(lab: Lab, seconds: float) -> float:
    return perftest(lab, "ib_send_lat", "-n", str(round(20000 * seconds)))[4]


def bandwidth_at(name: str, size: int) -> Benchmark:
    return Benchmark(name=f"verbs-{name.lower()}", title=f"ib_write_bw of {name}, against the stream workload",
                     unit="Gb/s", target_ratio=0.3, spindrift=partial(write_bandwidth, size),
                     peers={"stream": partial(stream, size)})


BANDWIDTHS = [bandwidth_at("64KiB", 1 << 16), bandwidth_at("1MiB", 1 << 20)]
