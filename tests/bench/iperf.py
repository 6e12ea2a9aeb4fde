"""One TCP stream through the kernel's loopback, for scale."""
import json
import math
import socket

from bench.figure import Figure
from bench.memif_pair import RECEIVER_CPU, SENDER_CPU
from harness.lab import Lab

NAME = "iperf3"
TITLE = "one TCP stream through the kernel's loopback, for scale"
MOST_ROUNDS = 6  # each takes a whole second
LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def loopback_gbps(lab: Lab, seconds: float) -> float:
    port = f"--port={free_port()}"
    server = lab.start("iperf3", "--server", "--one-off", f"--bind={LOOPBACK}", port, f"--affinity={RECEIVER_CPU}",
                       "--forceflush")
    server.wait_for_output("listening")
    client = lab.run("iperf3", f"--client={LOOPBACK}", port, f"--affinity={SENDER_CPU}",
                     f"--time={math.ceil(seconds)}", "--json")
    return float(json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e9


def measure(rounds: int, seconds: float) -> list[Figure]:
    with Lab() as lab:
        rates = [loopback_gbps(lab, seconds) for _ in range(min(rounds, MOST_ROUNDS))]
    return [Figure("goodput", "Gb/s", values=rates)]
