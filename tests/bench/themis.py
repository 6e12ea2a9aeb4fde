"""What Themis keeps of the switch engine's packet rate at each ToR: against ECMP, and with many QPs against few."""
from functools import partial
from typing import Any, Callable

from bench.benchmark import Benchmark, Contender, afresh, require
from bench.engine import QPS, run_engine
from harness.lab import Lab

MANY_QPS = 65_536


def drive(lab: Lab, seconds: float, place: str, load_balancer: str, qps: int = QPS) -> Any:
    counts = run_engine(lab, seconds, place, load_balancer, qps)
    offered = counts["requests"] + counts["naks"]
    # A blocked NAK that acknowledges something new goes on as an ACK, and all of these do.
    require(counts["tx_packets"] == offered, f"the switch was given {offered} frames and sent {counts['tx_packets']}")
    return counts


def mpps(counts: Any) -> float:
    return float((counts["rx_packets"] - counts["untimed"]) / counts["cpu_seconds"] / 1e6)


def spraying(lab: Lab, seconds: float, qps: int = QPS) -> float:
    counts = drive(lab, seconds, "spraying", "themis", qps)
    require(counts["sprayed_packets"] == counts["requests"], f"not every request was sprayed: {counts}")
    return mpps(counts)


def filtering(lab: Lab, seconds: float, qps: int = QPS) -> float:
    counts = drive(lab, seconds, "filtering", "themis", qps)
    require(counts["themis_paired_by_traffic"] == qps, f"not every QP was paired once: {counts}")
    require(abs(counts["requests"] / 16 - counts["naks"]) <= qps, f"not one NAK in 16 packets: {counts}")
    # Nothing is lost, so any other verdict is a wrong one.
    require(counts["naks_blocked"] == counts["naks"] and counts["naks_passed"] == counts["naks_generated"] == 0,
            f"not every NAK was judged and blocked: {counts}")
    return mpps(counts)


def ecmp(place: str) -> dict[str, Contender]:
    return {"ecmp": afresh(lambda lab, seconds: mpps(drive(lab, seconds, place, "ecmp")))}


def with_many_qps(name: str, verb: str, measure: Callable[..., float]) -> Benchmark:
    return Benchmark(name=name, title=f"the switch engine {verb} {MANY_QPS:,} QPs", unit="Mpps", target_ratio=0.7,
                     spindrift=afresh(partial(measure, qps=MANY_QPS)),
                     peers={f"{QPS:,} QPs": afresh(partial(measure, qps=QPS))})


BENCHMARKS = [
    Benchmark("themis-spraying", "the switch engine sprays 1024 QPs over 4 uplinks", "Mpps", 0.8, afresh(spraying),
              ecmp("spraying")),
    Benchmark("themis-filtering", "the switch engine tracks 1024 QPs, with a NAK per 16 packets", "Mpps", 0.8,
              afresh(filtering), ecmp("filtering")),
    with_many_qps("themis-qps", "filters the NAKs of", filtering),
    with_many_qps("themis-qps-spraying", "sprays", spraying),
]
