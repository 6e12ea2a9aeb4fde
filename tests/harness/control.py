"""Asks a running node through `spindrift ctl`."""
import json
import subprocess
from typing import Any

from harness import SPINDRIFT
from harness.lab import Lab
from harness.process import PATIENCE_S


def ctl(lab: Lab, node: str, *command: str) -> str:
    """Not one of the lab's processes, each of which keeps a pipe and two files: a soak asks thousands of times."""
    done = subprocess.run([str(SPINDRIFT), "ctl", node, *command], env=lab.environment, capture_output=True, text=True,
                          timeout=PATIENCE_S)
    assert done.returncode == 0, f"ctl {node} {' '.join(command)}: {done.stderr}"
    return done.stdout


def view(lab: Lab, node: str, name: str) -> Any:
    return json.loads(ctl(lab, node, name, "--json"))


def ports(lab: Lab, node: str) -> dict[str, Any]:
    return {row["port"]: row for row in view(lab, node, "ports")}


def counters(lab: Lab, node: str) -> dict[str, int]:
    return {row["counter"]: row["value"] for row in view(lab, node, "counters")}
