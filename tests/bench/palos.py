"""What Palos keeps of round-robin's rate of small messages, with few QPs and with many.

16 QPs have depth 128, and 10,000 have depth 4.
"""
from bench.benchmark import Benchmark
from bench.rnic_message_rate import MESSAGE_BYTES, message_rate


def benchmark(qps: int, depth: int) -> Benchmark:
    return Benchmark(name=f"palos-{qps}", title=f"{MESSAGE_BYTES}-byte WRITEs over memif on {qps:,} QPs, with palos",
                     unit="Mpps", target_ratio=0.9,
                     spindrift=message_rate({"rnic.scheduler": "palos"}, qps=qps, depth=depth),
                     peers={"round-robin": message_rate({"rnic.scheduler": "round-robin"}, qps=qps, depth=depth)},
                     crosses_cpus=True)


BENCHMARKS = [benchmark(qps=16, depth=128), benchmark(qps=10_000, depth=4)]
