"""Reads a running node's rates by its own clock. Starting `spindrift ctl` would take a CPU from it."""
import json
import socket
import time
from typing import Any, Callable

from bench.benchmark import require
from harness.lab import Lab
from harness.process import PATIENCE_S, wait_until


def views(lab: Lab, node: str, *names: str) -> list[Any]:
    """Asked for together, they are answered together."""
    process, _, part = node.partition("/")
    clients = [socket.socket(socket.AF_UNIX) for _ in names]
    for client, name in zip(clients, names):
        client.settimeout(PATIENCE_S)
        client.connect(str(lab.folder / "run" / f"{process}.ctl"))
        client.sendall(f"{part}\0json\0{name}\0\n".encode())
        client.shutdown(socket.SHUT_WR)
    answers = []
    for client in clients:
        with client, client.makefile() as answer:
            status, text = answer.read(1), answer.read()
        require(status == "0", f"{node} refused: {text}")
        answers.append(json.loads(text))
    return answers


def growth(read: Callable[[], dict[str, float]], seconds: float) -> dict[str, float]:
    before = read()
    time.sleep(seconds)
    return {key: value - before[key] for key, value in read().items()}


def switch_rate(lab: Lab, node: str, column: str, seconds: float) -> float:
    """Of a column of its ports, summed."""
    def read() -> dict[str, float]:
        ports, = views(lab, node, "ports")
        return {"count": sum(port[column] for port in ports), "time": ports[0]["time_s"]}
    grown = growth(read, seconds)
    return grown["count"] / grown["time"]


def delivered_bytes_per_second(lab: Lab, node: str, seconds: float) -> float:
    """The payload that an RNIC has accepted, in order."""
    def read() -> dict[str, float]:
        ports, rows = views(lab, node, "ports", "counters")
        counters = {row["counter"]: row["value"] for row in rows}
        return {"frames": ports[0]["rx_packets"], "time": ports[0]["time_s"],
                "counted frames": counters["rx_packets"], "bytes": counters["received_bytes"]}
    grown = growth(read, seconds)
    # Only the ports have the time, and the counters were read a moment later.
    return grown["frames"] / grown["time"] * grown["bytes"] / max(grown["counted frames"], 1)


def wait_for_traffic(lab: Lab, node: str, least_bytes: int = 1) -> None:
    def received() -> int:
        return int(next(row["value"] for row in views(lab, node, "counters")[0] if row["counter"] == "received_bytes"))
    wait_until(lambda: received() >= least_bytes, f"traffic at {node}")
