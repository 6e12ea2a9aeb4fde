"""Runs `spindrift run`, and reads what it wrote."""
import csv
import json
from pathlib import Path
from typing import Any

from harness import SPINDRIFT
from harness.daemon import Settings, as_toml
from harness.lab import Lab
from harness.process import Word


class Run:
    def __init__(self, lab: Lab, scenario: Settings | Path, *flags: Word, name: str = "fabric") -> None:
        file = scenario if isinstance(scenario, Path) else lab.write(f"{name}.toml", as_toml(scenario))
        self.folder = lab.folder / "out" / name
        self.process = lab.start(SPINDRIFT, "run", file, "--out", self.folder, *flags)

    def finish(self, status: int = 0) -> "Run":
        assert self.process.wait() == status, f"expected exit status {status}:\n{self.process.transcript()}"
        return self

    @property
    def summary(self) -> Any:
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def timing(self) -> Any:
        return json.loads((self.folder / "timing.json").read_text())

    def rows(self, file: str) -> list[dict[str, str]]:
        with open(self.folder / file, newline="") as text:
            return list(csv.DictReader(text))


def run(lab: Lab, scenario: Settings | Path, *flags: Word, name: str = "fabric", status: int = 0) -> Run:
    return Run(lab, scenario, *flags, name=name).finish(status)


def table(prefix: str, /, **keys: Any) -> Settings:
    return {f"{prefix}.{key.rstrip('_')}": value for key, value in keys.items()}


def star(hosts: int, **keys: Any) -> Settings:
    return table("topology", kind="star", hosts=hosts, **keys)


def leaf_spine(leaves: int, spines: int, hosts_per_leaf: int, **keys: Any) -> Settings:
    return table("topology", kind="leaf-spine", leaves=leaves, spines=spines, hosts_per_leaf=hosts_per_leaf, **keys)


def workload(kind: str, name: str = "w", **keys: Any) -> Settings:
    return table(f"workload.{name}", kind=kind, **keys)


# The settings under which conweave-ns3 ran.
AS_IN_NS3: Settings = {"payload": "elided", "rnic.dcqcn.preset": "conweave", "switch.buffer": "9MiB",
                       "switch.pfc.alpha": 0.0625, "like": "conweave-ns3",
                       **table("switch.ecn", kmin="100KB", kmax="400KB", pmax=0.2)}


def ns3_reference(test_data: Path, flows: str) -> Settings:
    folder = test_data / "ns3-reference"
    return {**AS_IN_NS3, **table("topology", kind="file", file=str(folder / "leaf_spine_128_100G_OS2.txt")),
            **workload("flows", file=str(folder / f"{flows}.flows.txt"))}


# The settings under which uet-htsim ran.
ULTRA_ETHERNET: Settings = {**table("rnic", path_mtu=4096, congestion_control="nscc", entropy="reps", recovery="fasr"),
                            "switch.pfc.enabled": False, "switch.trim.enabled": True}
