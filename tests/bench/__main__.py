"""Measures Spindrift against its peers and prints medians. Exits 1 if a target is missed or a run fails."""
import argparse
import re
import sys
from pathlib import Path
from statistics import median

from bench import (fasr, gemma, multicast, palos, rnic_bandwidth, rnic_message_rate, switch_balancing,
                   switch_routing, themis, verbs, virtual_fabric)
from bench.benchmark import Result, WorkNotDone, measure_once, run
from harness import CPUS

BENCHMARKS = {benchmark.name: benchmark for benchmark in (
    switch_routing.BENCHMARK,
    switch_routing.TWO_LCORES,
    *switch_balancing.AGAINST_TESTPMD,
    *switch_balancing.AGAINST_OVS,
    rnic_bandwidth.BENCHMARK,
    rnic_message_rate.BENCHMARK,
    rnic_message_rate.MANY_QPS,
    fasr.UNDER_LOSS,
    fasr.OVERHEAD,
    palos.FEW_QPS,
    palos.MANY_QPS,
    *verbs.BANDWIDTHS,
    themis.SPRAYING,
    themis.FILTERING,
    themis.FILTERING_MANY,
    themis.SPRAYING_MANY,
    gemma.SOURCE,
    gemma.SPINE,
    gemma.DESTINATION,
)}
TITLES = {name: benchmark.title for name, benchmark in BENCHMARKS.items()}
TITLES |= {verbs.SEND_LATENCY: verbs.SEND_LATENCY_TITLE}
TITLES |= {multicast.NAME: multicast.TITLE, virtual_fabric.NAME: virtual_fabric.TITLE}


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:<22}{title}" for name, title in TITLES.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"benchmarks:{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender gets (default: 5)")
    parser.add_argument("--seconds", type=float, default=2, help="length of one turn (default: 2)")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in TITLES:
            parser.error(f"there is no benchmark named '{name}'; choose from {', '.join(TITLES)}")
    if arguments.rounds < 1 or not 0.1 <= arguments.seconds <= 100:
        parser.error("--rounds must be at least 1, and --seconds from 0.1 to 100")
    if len(CPUS) < 2:
        parser.error("the benchmarks need two CPUs")
    return arguments


def row(label: str, values: list[float], unit: str) -> str:
    return f"  {label:<32}{median(values):8.2f} {unit:<5} ({min(values):.2f} to {max(values):.2f})"


def report(result: Result) -> None:
    benchmark = result.benchmark
    print(f"\n{benchmark.name}: {benchmark.title}")
    for name in ("spindrift", result.best_peer, *benchmark.beside):
        print(row(name, result.rates[name], benchmark.unit))
    verdict = "met" if result.meets_target else "MISSED"
    print(f"{row('ratio', result.ratios, '')}  target {benchmark.target_ratio}: {verdict}", flush=True)


def report_figures(name: str, figures: list[virtual_fabric.Figure]) -> None:
    if figures:
        print(f"\n{name}: {TITLES[name]}")
    for figure in figures:
        verdict = (f"  target {'at least' if figure.is_floor else 'at most'} {figure.target}:"
                   f" {'met' if figure.meets_target else 'MISSED'}")
        print(row(figure.label, figure.values, figure.unit) + ("" if figure.target is None else verdict))


def main() -> int:
    arguments = parse_arguments()
    names = arguments.names or list(TITLES)
    chosen = [BENCHMARKS[name] for name in names if name in BENCHMARKS]
    results = [run(benchmark, arguments.rounds, arguments.seconds) for benchmark in chosen if not benchmark.obstacle]
    latencies = [measure_once(verbs.median_send_latency, arguments.seconds)
                 for _ in range(arguments.rounds if verbs.SEND_LATENCY in names else 0)]
    copies = multicast.measure(arguments.rounds, arguments.seconds) if multicast.NAME in names else []
    figures = virtual_fabric.measure(arguments.rounds) if virtual_fabric.NAME in names else []

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"Medians and ranges of {arguments.rounds} rounds of {arguments.seconds:g} s"
          f" on {model[1] if model else 'an unnamed processor'}, {len(CPUS)} CPUs")
    for result in results:
        report(result)
    for benchmark in chosen:
        if benchmark.obstacle:
            print(f"\n{benchmark.name}: skipped, because {benchmark.obstacle}")
    if latencies:
        report_figures(verbs.SEND_LATENCY, [virtual_fabric.Figure("median", "us", None, False, latencies)])
    report_figures(multicast.NAME, copies)
    report_figures(virtual_fabric.NAME, figures)
    return 0 if all(result.meets_target for result in results) and all(f.meets_target for f in copies + figures) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except WorkNotDone as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
