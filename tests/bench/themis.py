"""What Themis keeps of the switch engine's packet rate under ECMP, at the source ToR and at the destination."""
from typing import Any

from bench.benchmark import Benchmark, Measure, require
from bench.engine import run_engine
from harness.lab import Lab


def drive(lab: Lab, seconds: int, place: str, load_balancer: str) -> Any:
    counts = run_engine(lab, seconds, place, load_balancer)
    offered = counts["requests"] + counts["naks"]
    # A blocked NAK that acknowledges something new goes on as an ACK, and all of these do.
    require(counts["tx_packets"] == offered, f"the switch was given {offered} frames and sent {counts['tx_packets']}")
    return counts


def mpps(counts: Any) -> float:
    return float(counts["rx_packets"] / counts["cpu_seconds"] / 1e6)


def spraying(lab: Lab, seconds: int) -> float:
    counts = drive(lab, seconds, "spraying", "themis")
    require(counts["sprayed_packets"] == counts["requests"], f"not every request was sprayed: {counts}")
    return mpps(counts)


def filtering(lab: Lab, seconds: int) -> float:
    counts = drive(lab, seconds, "filtering", "themis")
    require(counts["themis_paired_by_traffic"] == counts["qps"], f"not every QP was paired once: {counts}")
    require(abs(counts["requests"] / 16 - counts["naks"]) <= counts["qps"], f"not one NAK in 16 packets: {counts}")
    # Nothing is lost, so any other verdict is a wrong one.
    require(counts["naks_blocked"] == counts["naks"] and counts["naks_passed"] == counts["naks_generated"] == 0,
            f"not every NAK was judged and blocked: {counts}")
    return mpps(counts)


def ecmp(place: str) -> dict[str, Measure]:
    return {"ecmp": lambda lab, seconds: mpps(drive(lab, seconds, place, "ecmp"))}


SPRAYING = Benchmark(name="themis-spraying", title="the switch engine sprays 1024 QPs over 4 uplinks",
                     unit="Mpps", target_ratio=0.8, spindrift=spraying, peers=ecmp("spraying"))
FILTERING = Benchmark(name="themis-filtering", title="the switch engine tracks 1024 QPs, with a NAK per 16 packets",
                      unit="Mpps", target_ratio=0.8, spindrift=filtering, peers=ecmp("filtering"))
