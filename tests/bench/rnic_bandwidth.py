"""The RNIC's goodput with large messages. testpmd is credited with whole frames, the RNIC with payload only."""
from bench.benchmark import Benchmark
from bench.memif_pair import GIGABIT, ROCE_OVERHEAD_BYTES, rnics, testpmds


def benchmark(name: str, op: str, mtu: int, target: float | None) -> Benchmark:
    frame_bytes = ROCE_OVERHEAD_BYTES + mtu
    return Benchmark(name, f"1 MiB {op.upper()}s over memif at MTU {mtu}, with ICRC", "Gb/s", target,
                     rnics(GIGABIT, 1 << 20, {"rnic.path_mtu": mtu}, op=op),
                     testpmds(frame_bytes, GIGABIT / frame_bytes), crosses_cpus=True)


BENCHMARKS = [benchmark("rnic-bandwidth", "write", 4096, 0.55), benchmark("rnic-send", "send", 4096, None),
              benchmark("rnic-read", "read", 4096, None), benchmark("rnic-mtu-1024", "write", 1024, None)]
