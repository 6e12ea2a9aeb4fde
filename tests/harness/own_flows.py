"""A loaded case of our own making, which conweave-ns3 has also run, so that every clone can compare itself with it."""
import bisect
import math
import random

from harness import ROOT
from harness.daemon import Settings
from harness.lab import Lab
from harness.scenario import AS_IN_NS3, leaf_spine, workload

HOSTS, LOAD, LINK_BYTES_PER_S, SECONDS = 128, 0.25, 100e9 / 8, 0.002
FIRST_START = 2.0  # where that simulator's flow files begin


def own_flows() -> str:
    """Poisson arrivals with the sizes of configs/cdf/storage.txt, as the text of a flow file."""
    rows = [line.split() for line in (ROOT / "configs/cdf/storage.txt").read_text().splitlines() if line[0] != "#"]
    sizes, shares = [int(size) for size, _ in rows], [float(percent) / 100 for _, percent in rows]
    mean = sum((sizes[i - 1] + sizes[i]) / 2 * (shares[i] - shares[i - 1]) for i in range(1, len(rows)))
    draw = random.Random(1).random  # the one method whose sequence Python promises to keep
    flows, now = [], 0.0
    while (now := now - math.log(1 - draw()) * mean / (HOSTS * LOAD * LINK_BYTES_PER_S)) < SECONDS:
        source = int(draw() * HOSTS)
        destination = (source + 1 + int(draw() * (HOSTS - 1))) % HOSTS
        share = draw()
        i = bisect.bisect_right(shares, share)
        size = sizes[i - 1] + (sizes[i] - sizes[i - 1]) * (share - shares[i - 1]) / (shares[i] - shares[i - 1])
        flows.append(f"{source} {destination} 3 {int(size)} {FIRST_START + now:.9f}\n")
    return f"{len(flows)}\n{''.join(flows)}"


def own_storage(lab: Lab) -> Settings:
    return AS_IN_NS3 | leaf_spine(8, 8, 16) | workload("flows", file=str(lab.write("own_flows.txt", own_flows())))
