"""perftest through `spindrift exec`, with both RNICs and their switch on one lcore."""
import re
from functools import partial
from typing import Any

from bench import meter
from bench.benchmark import Benchmark, Running, require
from bench.figure import Figure
from bench.memif_pair import FOR_EVER, GIGABIT
from harness.lab import Lab
from harness.process import Word
from harness.scenario import star, workload
from harness.verbs import LiveFabric, free_tcp_port, on, run_pair, wait_for_listener

# A scenario's links always have a rate. No CPU comes near this one.
FABRIC = star(2, rate="800Gbps", delay="0us") | {"rnic.path_mtu": 4096}
SEND_LATENCY = "verbs-latency"
SEND_LATENCY_TITLE = "ib_send_lat with 2-byte messages, one way"


def perftest(*flags: str) -> tuple[list[Word], list[Word], int]:
    port = free_tcp_port()
    command = (*flags, "-F", "-p", str(port))
    return on("fabric/host1", *command), on("fabric/host0", *command, "127.0.0.1"), port


def require_no_loss(summary: Any) -> None:
    counters = summary["rnic"]
    # Each thaw finds the timers run out, so a few are sent again.
    require(counters["naks_sent"] == 0 and counters["retransmitted_packets"] < 0.01 * counters["data_packets"],
            f"packets were resent: {counters}")


def arriving(lab: Lab, fabric: LiveFabric) -> Running:
    meter.wait_for_traffic(lab, "fabric/host1")
    return Running(lambda seconds: meter.delivered_bytes_per_second(lab, "fabric/host1", seconds) / GIGABIT,
                   lambda: require_no_loss(fabric.stop()))


def write_bandwidth(size: int, lab: Lab) -> Running:
    fabric = LiveFabric(lab, FABRIC)
    server, client, port = perftest("ib_write_bw", "-s", str(size), "-D", "3000")
    wait_for_listener(lab.start(*server), port)
    lab.start(*client)
    return arriving(lab, fabric)


def stream(size: int, lab: Lab) -> Running:
    bulk = workload("stream", from_=0, to=1, size=size, duration=FOR_EVER, verify=False)
    return arriving(lab, LiveFabric(lab, FABRIC | bulk))


def send_latency(rounds: int, seconds: float) -> list[Figure]:
    figure = Figure("median", "us")
    with Lab() as lab:
        fabric = LiveFabric(lab, FABRIC)
        for _ in range(rounds):
            client = run_pair(lab, *perftest("ib_send_lat", "-n", str(round(20000 * seconds))))
            rows = re.findall(r"^ *\d+\s+\d+\s+[\d.].*", client.stdout, re.MULTILINE)
            figure.values.append(float(rows[-1].split()[4]))
        require_no_loss(fabric.stop())
    return [figure]


BENCHMARKS = [Benchmark(f"verbs-{name.lower()}", f"ib_write_bw of {name}, against the stream workload", "Gb/s", 0.7,
                        partial(write_bandwidth, size), {"stream": partial(stream, size)}, crosses_cpus=True)
              for name, size in (("64KiB", 1 << 16), ("1MiB", 1 << 20))]
