"""The RNIC's rate of small WRITEs, each one packet, against testpmd's rate of frames of that length."""
from bench import memif_pair, testpmd
from bench.benchmark import Benchmark
from harness.lab import Lab

MESSAGE_BYTES = 64
FRAME_BYTES = memif_pair.ROCE_OVERHEAD_BYTES + memif_pair.RETH_BYTES + MESSAGE_BYTES


def spindrift(lab: Lab, seconds: int) -> float:
    return float(memif_pair.rnic_writes(lab, seconds, size=MESSAGE_BYTES)["messages_per_s"]) / 1e6


def peer(lab: Lab, seconds: int, burst: int) -> float:
    return memif_pair.testpmd_packets_per_second(lab, seconds, burst, FRAME_BYTES) / 1e6


BENCHMARK = Benchmark(name="rnic-message-rate", title=f"{MESSAGE_BYTES}-byte WRITEs over memif, with ICRC",
                      unit="Mpps", target_ratio=0.3, spindrift=spindrift, peers=testpmd.at_each_burst("txonly", peer))
