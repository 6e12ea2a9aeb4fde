"""The RNIC's goodput with large WRITEs. testpmd is credited with whole frames, the RNIC with payload only."""
from bench import iperf, memif_pair, testpmd
from bench.benchmark import Benchmark
from harness.lab import Lab

FRAME_BYTES = memif_pair.ROCE_OVERHEAD_BYTES + 4096


def spindrift(lab: Lab, seconds: float) -> float:
    return float(memif_pair.rnic_writes(lab, seconds, size=1 << 20)["goodput_gbps"])


def peer(lab: Lab, seconds: float, burst: int) -> float:
    return memif_pair.testpmd_packets_per_second(lab, seconds, burst, FRAME_BYTES) * FRAME_BYTES * 8 / 1e9


BENCHMARK = Benchmark(name="rnic-bandwidth", title="1 MiB WRITEs over memif at MTU 4096, with ICRC",
                      unit="Gb/s", target_ratio=0.38, spindrift=spindrift, peers=testpmd.at_each_burst("txonly", peer),
                      beside={"iperf3 on loopback": iperf.loopback_gbps})
