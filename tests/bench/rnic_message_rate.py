"""The RNIC's rate of small WRITEs, each one packet, against testpmd's rate of such frames and on many QPs."""
from bench import memif_pair, testpmd
from bench.benchmark import Benchmark, Measure
from harness.daemon import Settings
from harness.lab import Lab

MESSAGE_BYTES = 64
FRAME_BYTES = memif_pair.ROCE_OVERHEAD_BYTES + memif_pair.RETH_BYTES + MESSAGE_BYTES


def message_rate(both: Settings = {}, **workload: int) -> Measure:
    def measure(lab: Lab, seconds: float) -> float:
        return float(memif_pair.rnic_writes(lab, seconds, MESSAGE_BYTES, both, **workload)["messages_per_s"]) / 1e6
    return measure


def peer(lab: Lab, seconds: float, burst: int) -> float:
    return memif_pair.testpmd_packets_per_second(lab, seconds, burst, FRAME_BYTES) / 1e6


BENCHMARK = Benchmark(name="rnic-message-rate", title=f"{MESSAGE_BYTES}-byte WRITEs over memif, with ICRC",
                      unit="Mpps", target_ratio=0.5, spindrift=message_rate(),
                      peers=testpmd.at_each_burst("txonly", peer))
MANY_QPS = Benchmark(name="rnic-qps", title=f"{MESSAGE_BYTES}-byte WRITEs over memif on 10,000 QPs",
                     unit="Mpps", target_ratio=0.7, spindrift=message_rate(qps=10_000, depth=4),
                     peers={f"16 QPs of depth {depth}": message_rate(qps=16, depth=depth) for depth in (4, 128)})
