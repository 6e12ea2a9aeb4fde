"""What FaSR keeps of its goodput under loss, and what it costs when nothing is lost."""
from bench import memif_pair
from bench.benchmark import Benchmark, Measure
from harness.daemon import Settings
from harness.lab import Lab
from harness.scenario import table

# On arrival, so that a lost frame has cost its sender and the link as much as any other.
LOSS = table("fault.flaky", kind="loss", port="eth0", direction="in", probability=0.01)


def goodput(recovery: str, faults: Settings = {}) -> Measure:
    def measure(lab: Lab, seconds: float) -> float:
        both = {"rnic.recovery": recovery, **faults}
        return float(memif_pair.rnic_writes(lab, seconds, size=1 << 20, both=both)["goodput_gbps"])
    return measure


UNDER_LOSS = Benchmark(name="fasr-loss", title="1 MiB WRITEs over memif with fasr, at 1% loss in both directions",
                       unit="Gb/s", target_ratio=0.85, spindrift=goodput("fasr", LOSS),
                       peers={"fasr without loss": goodput("fasr")})
OVERHEAD = Benchmark(name="fasr-overhead", title="1 MiB WRITEs over memif with fasr, without loss",
                     unit="Gb/s", target_ratio=0.95, spindrift=goodput("fasr"), peers={"gbn": goodput("gbn")})
