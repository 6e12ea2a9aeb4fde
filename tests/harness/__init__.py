"""What the system tests, the interoperability tests and the benchmarks share."""
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SPINDRIFT_BUILD", "build")
SWITCH = BUILD / "apps/spindrift-switch"
RNIC = BUILD / "apps/spindrift-rnic"
SPINDRIFT = BUILD / "apps/spindrift"
CPUS = sorted(os.sched_getaffinity(0))
