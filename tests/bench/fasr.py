"""What FaSR keeps of its goodput under loss, and what it costs when nothing is lost."""
from bench import memif_pair
from bench.benchmark import Benchmark, Contender
from harness.daemon import Settings
from harness.scenario import table

# On arrival, so that a lost frame has cost its sender and the link as much as any other.
LOSS = table("fault.flaky", kind="loss", port="eth0", direction="in", probability=0.01)


def goodput(recovery: str, faults: Settings = {}) -> Contender:
    return memif_pair.rnics(memif_pair.GIGABIT, 1 << 20, {"rnic.recovery": recovery, **faults})


BENCHMARKS = [
    Benchmark("fasr-loss", "1 MiB WRITEs over memif with fasr, at 1% loss in both directions", "Gb/s", 0.85,
              goodput("fasr", LOSS), {"fasr without loss": goodput("fasr")}, crosses_cpus=True),
    Benchmark("fasr-overhead", "1 MiB WRITEs over memif with fasr, without loss", "Gb/s", 0.95,
              goodput("fasr"), {"gbn": goodput("gbn")}, crosses_cpus=True),
]
