"""What Palos keeps of round-robin's rate of small messages, with few QPs and with many."""
from bench import memif_pair
from bench.benchmark import Benchmark, Measure
from harness.lab import Lab

MESSAGE_BYTES = 64


def message_rate(scheduler: str, qps: int, depth: int) -> Measure:
    def measure(lab: Lab, seconds: int) -> float:
        result = memif_pair.rnic_writes(lab, seconds, size=MESSAGE_BYTES, both={"rnic.scheduler": scheduler},
                                        qps=qps, depth=depth)
        return float(result["messages_per_s"]) / 1e6
    return measure


def benchmark(qps: int, depth: int) -> Benchmark:
    return Benchmark(name=f"palos-{qps}", title=f"{MESSAGE_BYTES}-byte WRITEs over memif on {qps:,} QPs, with palos",
                     unit="Mpps", target_ratio=0.9, spindrift=message_rate("palos", qps, depth),
                     peers={"round-robin": message_rate("round-robin", qps, depth)})


FEW_QPS = benchmark(qps=16, depth=128)
MANY_QPS = benchmark(qps=10_000, depth=4)
