"""Runs the libFuzzer targets of tests/fuzz, each for some CPU time, and says how far they got."""
import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from sources import ROOT

TARGETS = ["frame", "switch", "rnic", "cm", "registration", "verbs_rings", "control", "files"]
READ_CONFIG_KEYS = ["control", "files"]
# The targets limit each input's CPU time themselves.
FLAGS = ["-max_len=4096", "-timeout=0", "-report_slow_units=3600", "-print_final_stats=1", "-print_funcs=0"]


@dataclass
class Outcome:
    name: str
    is_clean: bool
    cpu_seconds: float
    log: str

    def last(self, pattern: str) -> int:
        return int(["0", *re.findall(pattern, self.log)][-1])

    def __str__(self) -> str:
        executions, edges = self.last(r"number_of_executed_units: +(\d+)"), self.last(r" cov: (\d+)")
        line = f"{self.name}: {executions:,} executions in {self.cpu_seconds:.0f} CPU seconds, {edges:,} edges covered"
        finding = re.sub(r"(?m)^#\d+\t.*\n", "", self.log).splitlines()[-100:]
        return line if self.is_clean else "\n".join([*finding, f"{line}: FAILED"])


def write_dictionary(file: Path) -> None:
    """The keys and values that the reference names."""
    words = set(re.findall(r'`"?([a-z][a-z_-]+)"?`', (ROOT / "docs/reference/configuration.md").read_text()))
    file.write_text("".join(f'"{word}"\n' for word in sorted(words)))


def cpu_seconds_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run_target(build: Path, name: str, corpus: Path, flags: list[str], seconds: Optional[float] = None) -> Outcome:
    findings = build / "findings"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(findings / f"{name}.log", "w+", errors="replace") as log:
        if name in READ_CONFIG_KEYS:
            write_dictionary(Path(scratch, "words"))
            flags = [*flags, f"-dict={scratch}/words"]
        command = [f"{build}/tests/fuzz/{name}", *FLAGS, *flags, f"-artifact_prefix={findings}/{name}-", str(corpus)]
        with subprocess.Popen(command, env={**os.environ, "TMPDIR": scratch}, stdout=log, stderr=log) as process:
            used = 0.0
            while process.poll() is None:
                used = cpu_seconds_of(process.pid)
                if seconds is not None and used >= seconds:
                    process.send_signal(signal.SIGUSR1)  # libFuzzer ends after the input in hand
                time.sleep(0.25)
        log.seek(0)
        return Outcome(name, process.returncode == 0, used, log.read())


def smoke(build: Path, name: str) -> Outcome:
    """The seeds and a few mutations, with no corpus from earlier runs."""
    with tempfile.TemporaryDirectory() as corpus:
        return run_target(build, name, Path(corpus), ["-runs=500", "-seed=1"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each (default: 600)")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(TARGETS):
        parser.error(f"there is no target named {name}; there are {', '.join(TARGETS)}")
    build = ROOT / "build-sanitize"

    def fuzz(name: str) -> bool:
        outcome = run_target(build, name, build / "corpus" / name, [], arguments.seconds)
        print(outcome, flush=True)
        return outcome.is_clean

    with ThreadPoolExecutor(int(os.environ.get("SPINDRIFT_JOBS") or len(os.sched_getaffinity(0)))) as pool:
        results = list(pool.map(fuzz, dict.fromkeys(arguments.names or TARGETS)))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
