"""The newer congestion controls, host spraying and trimming, against arithmetic and against each other."""
import re
import tomllib

import pytest

from harness import SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import ULTRA_ETHERNET, leaf_spine, run, star, table, workload

CONTROLS = ["hpcc", "timely", "dctcp", "swift", "nscc"]
ELIDED = {"payload": "elided"}


def check(lab, scenario, status=0):
    process = lab.start(SPINDRIFT, "run", lab.write("checked.toml", as_toml(scenario)), "--check")
    assert process.wait() == status, process.transcript()
    return tomllib.loads(process.stdout) if status == 0 else process.stderr


def long_flows(count, op="write", duration="10ms", stagger_us=0):
    """Their data all goes to host 0."""
    flows = star(count + 1)
    for n in range(1, count + 1):
        ends = {"from": 0, "to": n} if op == "read" else {"from": n, "to": 0}
        flows |= workload("stream", f"f{n}", op=op, size="1MiB", depth=4, duration=duration,
                          start=f"{(n - 1) * stagger_us}us", **ends)
    return flows | ELIDED


def goodputs(result):
    return [each["goodput_gbps"] for each in result.summary["workloads"].values()]


def jain(shares):
    return sum(shares) ** 2 / len(shares) / sum(share ** 2 for share in shares)


def series(result, name, since_us, until_us):
    return [float(row["value"]) for row in result.rows("series.csv")
            if f"{row['name']}/{row['metric']}" == name and since_us <= float(row["time_us"]) < until_us]
