"""Runs engine_bench, which times one switch engine without a device."""
import json
from typing import Any

from harness import BUILD
from harness.lab import Lab

QPS = 1024  # its default


def run_engine(lab: Lab, seconds: float, place: str, load_balancer: str, qps: int = QPS) -> Any:
    """The switch's counters, with `qps`, the `requests` and `naks` that it was given, and `cpu_seconds`."""
    count = [] if qps == QPS else [str(qps)]
    return json.loads(lab.run(BUILD / "tests/switch/engine_bench", place, load_balancer, str(seconds), *count).stdout)
