"""Each end of the RNIC without a device, beside a loop that only does its CRC and its copy. rnic_bench times them."""
import json

from bench.benchmark import Benchmark, Contender, afresh, require
from harness import BUILD, CPUS
from harness.lab import Lab


def goodput(what: str, end: str) -> Contender:
    def measure(lab: Lab, seconds: float) -> float:
        program = lab.run("taskset", "-c", str(CPUS[-1]), BUILD / "tests/bench/rnic_bench", what, str(seconds))
        counts = json.loads(program.stdout)
        require(counts["bytes"] > 0 and counts["errors"] == 0, f"{what} failed: {counts}")
        return float(counts["bytes"] * 8 / counts[f"{end}_seconds"] / 1e9)
    return afresh(measure)


def packet_rate(control: str, entropy: str = "fixed") -> Contender:
    """Of both ends together, on one core."""
    def measure(lab: Lab, seconds: float) -> float:
        counts = json.loads(lab.run("taskset", "-c", str(CPUS[-1]), BUILD / "tests/bench/rnic_bench", "scheme",
                                    str(seconds), control, entropy).stdout)
        require(counts["bytes"] > 0 and counts["errors"] == 0, f"{control} failed: {counts}")
        return float(counts["bytes"] / 4096 / (counts["sender_seconds"] + counts["receiver_seconds"]) / 1e6)
    return afresh(measure)


SCHEMES = {control: packet_rate(control) for control in ("hpcc", "timely", "dctcp", "swift", "nscc")} | {
    entropy: packet_rate("nscc", entropy) for entropy in ("oblivious", "reps")}

BENCHMARKS = [
    *(Benchmark(f"scheme-{name}", f"both ends of the RNIC alone under {name}, with packets of 4 KiB", "Mpps", None,
                contender, {"dcqcn": packet_rate("dcqcn")}) for name, contender in SCHEMES.items()),
    *(Benchmark(f"rnic-{end}", f"the RNIC's {end} alone, with 1 MiB WRITEs at MTU 4096", "Gb/s", 0.75,
                goodput("engines", end), {"CRC and copy": goodput("loop", end)}) for end in ("sender", "receiver")),
    Benchmark("crc", "our CRC fused with a copy, of 4 KiB", "Gb/s", None, goodput("loop", "sender"),
              {"a copy, then ISA-L's CRC": goodput("library-loop", "sender")}),
]
