"""What the tests of the newer transports share."""
from statistics import mean

from harness.daemon import Settings
from harness.lab import Lab
from harness.scenario import Run, run, star, workload

CONTROLS = ["hpcc", "timely", "dctcp", "swift", "nscc"]
ELIDED: Settings = {"payload": "elided"}
TRIMMING: Settings = {"switch.pfc.enabled": False, "switch.trim.enabled": True}
BOTTLENECK = "leaf0:host0"


def long_flows(count: int, until_us: int, op: str = "write", stagger_us: int = 0) -> Settings:
    """Their data all goes to host 0, and they end together."""
    flows = star(count + 1) | ELIDED
    for n in range(count):
        ends = {"from": 0, "to": n + 1} if op == "read" else {"from": n + 1, "to": 0}
        flows |= workload("stream", f"f{n}", op=op, size="256KiB", depth=8, start=f"{n * stagger_us}us",
                          duration=f"{until_us - n * stagger_us}us", **ends)
    return flows


def finish(lab: Lab, scenario: Settings, within: str = "20ms", name: str = "fabric") -> Run:
    """A run that would never end fails here, and soon."""
    result = run(lab, scenario, "--duration", within, "--threads", "1", name=name)
    assert result.summary["ok"] and not result.summary["partial"], result.process.stdout
    return result


def averages(result: Run, column: str, since_us: float, until_us: float) -> dict[str, float]:
    """Of a column of series.csv, for each port or workload that has it."""
    samples: dict[str, list[float]] = {}
    for row in result.rows("series.csv"):
        if row[column] and since_us < float(row["time_us"]) <= until_us:
            samples.setdefault(row["name"], []).append(float(row[column]))
    return {name: mean(values) for name, values in samples.items()}


def jain(shares: list[float]) -> float:
    return sum(shares) ** 2 / len(shares) / sum(share ** 2 for share in shares)
