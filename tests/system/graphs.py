"""What the tests of collectives, traces and training jobs share."""
import json
from collections import Counter, defaultdict
from typing import Any

from harness.daemon import Settings
from harness.lab import Lab
from harness.process import Word
from harness.scenario import Run, run, table

MTU = 4096
FAST: Settings = {"payload": "elided", "rnic.path_mtu": MTU}
# Bytes of payload a microsecond on a link of 100 Gb/s: one way, and when the ACKs of the other way share it.
ONE_WAY = 12_500 * MTU / (MTU + 82)
BOTH_WAYS = 12_500 * MTU / (MTU + 82 + 86)
MIB = 1 << 20

SCHEMES: dict[str, Settings] = {
    "ecmp": {},
    "themis": {"switch.load_balancer": "themis", "rnic.recovery": "nic-sr"},
    "gemma": {"switch.load_balancer": "gemma"},
    "fasr": {"switch.load_balancer": "random", "rnic.recovery": "fasr"},
    "palos": {"rnic.scheduler": "palos"},
    "hpcc": {"rnic.congestion_control": "hpcc"},
    "reps": {**table("rnic", congestion_control="nscc", entropy="reps", recovery="fasr"),
             "switch.pfc.enabled": False, "switch.trim.enabled": True},
}


def rail(servers: int, gpus_per_server: int, **keys: Any) -> Settings:
    return table("topology", kind="rail", servers=servers, gpus_per_server=gpus_per_server, **keys)


def play(lab: Lab, scenario: Settings, *flags: Word, status: int = 0) -> Run:
    return run(lab, FAST | scenario, "--threads", "1", *flags, status=status)


def play_live(lab: Lab, scenario: Settings, status: int = 0) -> Run:
    return run(lab, scenario, "--clock", "live", status=status)


def figures(result: Run, name: str = "w") -> Any:
    return result.summary["workloads"][name]


def refusal(lab: Lab, scenario: Settings) -> str:
    return play(lab, scenario, status=2).process.stderr


def column(result: Run, name: str, of: str = "w") -> list[float]:
    return [float(row[name]) for row in result.rows("flows.csv") if row["workload"] == of]


def bytes_by_pair(result: Run) -> Counter[tuple[int, int]]:
    sent: Counter[tuple[int, int]] = Counter()
    for row in result.rows("flows.csv"):
        sent[int(row["src"]), int(row["dst"])] += int(row["bytes"])
    return sent


def busy_ports(result: Run) -> set[str]:
    """Such as `leaf0:spine1`."""
    return {row["name"] for row in result.rows("series.csv") if float(row["load_gbps"] or 0) > 0}


def slices(result: Run) -> dict[int, list[Any]]:
    """Those of timeline.json by rank, once it is checked for what Perfetto needs."""
    events = json.loads((result.folder / "timeline.json").read_text())["traceEvents"]
    ranks = {event["pid"]: int(event["args"]["name"].split()[2]) for event in events if event["name"] == "process_name"}
    free_at = {(event["pid"], event["tid"]): 0.0 for event in events if event["name"] == "thread_name"}
    found = defaultdict(list)
    for event in events:
        if event["ph"] != "M":
            assert event["ph"] == "X" and event["dur"] >= 0
            assert event["ts"] >= free_at[event["pid"], event["tid"]], f"it overlaps the one before: {event}"
            free_at[event["pid"], event["tid"]] = round(event["ts"] + event["dur"], 3)
            found[ranks[event["pid"]]].append(event)
    return found
