"""Builds the programs of examples/ as their users would."""
import subprocess
from pathlib import Path

from harness import ROOT

EXAMPLES = ROOT / "examples"
MULTICAST_RECEIVED = "received and checked 64 messages of 16384 bytes"
MULTICAST_PACKETS = 64 * 16


def build_example(name: str, folder: Path, sources: Path = EXAMPLES) -> Path:
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", sources / f"{name}.c", "-o", folder / name, "-libverbs",
                    "-lrdmacm"], check=True)
    return folder / name
