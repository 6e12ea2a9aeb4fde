"""The RNIC's rate of small WRITEs, each one packet, against testpmd's rate of such frames and on many QPs.

Many QPs have depth 4. Their peer is 16 QPs of depth 4 or 128, whichever is faster. testpmd's frames have 138 bytes,
as ours do.
"""
from bench import memif_pair
from bench.benchmark import Benchmark, Contender
from harness.daemon import Settings

MESSAGE_BYTES = 64
FRAME_BYTES = memif_pair.ROCE_OVERHEAD_BYTES + memif_pair.RETH_BYTES + MESSAGE_BYTES
TITLE = f"{MESSAGE_BYTES}-byte WRITEs over memif"


def message_rate(both: Settings = {}, **workload: int) -> Contender:
    return memif_pair.rnics(1e6 * MESSAGE_BYTES, MESSAGE_BYTES, both, **workload)


def on_many_qps(name: str, qps: int) -> Benchmark:
    return Benchmark(name, f"{TITLE} on {qps:,} QPs", "Mpps", 0.7, message_rate(qps=qps, depth=4),
                     {f"16 QPs of depth {depth}": message_rate(qps=16, depth=depth) for depth in (4, 128)},
                     crosses_cpus=True)


BENCHMARKS = [Benchmark("rnic-message-rate", f"{TITLE}, with ICRC", "Mpps", 0.5, message_rate(),
                        memif_pair.testpmds(FRAME_BYTES, 1e6), crosses_cpus=True),
              on_many_qps("rnic-qps", 10_000), on_many_qps("rnic-65536-qps", 65_536)]
