"""Measures Spindrift against its peers. Exits 1 unless every target is met and every run succeeds."""
import argparse
import os
import re
import sys
from pathlib import Path

from bench import (fasr, gemma, iperf, multicast, one_port, palos, rnic_alone, rnic_bandwidth, rnic_message_rate,
                   switch_balancing, switch_destination, switch_memif, switch_routing, themis, verbs, virtual_fabric)
from bench.benchmark import WorkNotDone, run
from bench.figure import CONFIDENCE, Figure
from harness import CPUS

BENCHMARKS = {benchmark.name: benchmark for group in (
    switch_routing.BENCHMARKS, switch_balancing.BENCHMARKS, switch_destination.BENCHMARKS, switch_memif.BENCHMARKS,
    rnic_bandwidth.BENCHMARKS, rnic_message_rate.BENCHMARKS, rnic_alone.BENCHMARKS, one_port.BENCHMARKS,
    fasr.BENCHMARKS, palos.BENCHMARKS, verbs.BENCHMARKS, themis.BENCHMARKS, gemma.BENCHMARKS,
) for benchmark in group}
WITHOUT_PEER = {verbs.SEND_LATENCY: (verbs.SEND_LATENCY_TITLE, verbs.send_latency),
                iperf.NAME: (iperf.TITLE, iperf.measure),
                multicast.NAME: (multicast.TITLE, multicast.measure),
                virtual_fabric.NAME: (virtual_fabric.TITLE, virtual_fabric.measure)}
TITLES = {name: benchmark.title for name, benchmark in BENCHMARKS.items()}
TITLES |= {name: title for name, (title, _) in WITHOUT_PEER.items()}


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:<26}{title}" for name, title in TITLES.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"benchmarks:{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--rounds", type=int, default=40,
                        help="turns that each contender gets, up to 400 (default: 40)")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of one turn, from 0.02 (default: 0.1)")
    parser.add_argument("--against", type=Path, metavar="BUILD",
                        help="take another checkout's build folder as the peer, and allow 3%% less")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in TITLES:
            parser.error(f"there is no benchmark named '{name}'; choose from {', '.join(TITLES)}")
        if arguments.against and name in WITHOUT_PEER:
            parser.error(f"{name} has no peer, so it cannot run --against a build")
    if not 1 <= arguments.rounds <= 400 or not 0.02 <= arguments.seconds <= 100:
        parser.error("--rounds must be from 1 to 400, and --seconds from 0.02 to 100")
    if arguments.rounds * arguments.seconds > 200:
        parser.error("the turns of one contender may take at most 200 s in all")
    if arguments.against:
        arguments.against = Path(os.environ.get("CALLER_FOLDER", "."), arguments.against).resolve()
        if not (arguments.against / "apps/spindrift").exists():
            parser.error(f"{arguments.against} has no apps/spindrift")
    if len(CPUS) < 2:
        parser.error("the benchmarks need two CPUs")
    return arguments


def measure(name: str, arguments: argparse.Namespace) -> list[Figure]:
    if name in WITHOUT_PEER:
        return WITHOUT_PEER[name][1](arguments.rounds, arguments.seconds)
    if obstacle := BENCHMARKS[name].obstacle:
        print(f"  skipped, because {obstacle}")
        return []
    return run(BENCHMARKS[name], arguments.rounds, arguments.seconds, arguments.against)


def main() -> int:
    arguments = parse_arguments()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"Medians and their {CONFIDENCE:.0%} confidence intervals, from {arguments.rounds} rounds of"
          f" {arguments.seconds:g} s on {model[1] if model else 'an unnamed processor'}, {len(CPUS)} CPUs")
    verdicts = set()
    for name in arguments.names or [name for name in TITLES if name in BENCHMARKS or not arguments.against]:
        print(f"\n{name}: {TITLES[name]}", flush=True)
        for figure in measure(name, arguments):
            print(figure, flush=True)
            verdicts.add(figure.verdict)
    return 0 if verdicts <= {None, "met"} else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except WorkNotDone as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
