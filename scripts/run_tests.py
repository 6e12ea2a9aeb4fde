"""Runs the GoogleTest executables, the fuzzers and pytest, and ends with one count of all their cases."""
import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fuzz
from sources import ROOT

UNIT_TIME_LIMIT_S = 900


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "skipped" if case.find("skipped") is not None or case.get("status") == "notrun" else "passed"


def count_cases(report: Path, exited_cleanly: bool) -> Counter[str]:
    """Counts a JUnit report. A crash, a sanitizer's finding at exit or an empty run is one failure."""
    try:
        counts = Counter(map(outcome, ElementTree.parse(report).iter("testcase")))
    except (OSError, ElementTree.ParseError):
        counts = Counter()
    if not counts["failed"] and not (exited_cleanly and counts.total()):
        counts["failed"] = 1
    return counts


def describe(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_gtest(test: dict[str, Any], report: Path, emulator: list[str]) -> Counter[str]:
    command = ["timeout", "--foreground", "--verbose", str(UNIT_TIME_LIMIT_S), *emulator, *test["cmd"],
               "--gtest_brief=1", f"--gtest_output=xml:{report}"]
    result = subprocess.run(command, cwd=test["workdir"] or ROOT, env={**os.environ, **test["env"]},
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    counts = count_cases(report, result.returncode == 0)
    details = f"{result.stdout}exit status {result.returncode}\n" if counts["failed"] else ""
    print(f"{details}{test['name']}: {describe(counts)}", flush=True)
    return counts


def run_unit_tests(build: str, reports: Path, emulator: list[str]) -> Counter[str]:
    listing = subprocess.run(["meson", "introspect", "--tests", build], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    tests = json.loads(listing.stdout)
    if not tests:
        print(f"{build} has no unit tests")
        return Counter(failed=1)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return sum(pool.map(lambda n: run_gtest(tests[n], reports / f"{n}.xml", emulator), range(len(tests))),
                   Counter())


def run_fuzzers(build: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for result in pool.map(lambda name: fuzz.smoke(ROOT / build, name), fuzz.TARGETS):
            print(f"fuzzer {result}", flush=True)
            counts["passed" if result.is_clean else "failed"] += 1
    return counts


def pytest_command(report: Path, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "pytest", f"--junitxml={report}", *arguments]


def run_pytest(arguments: list[str], report: Path) -> Counter[str]:
    return count_cases(report, subprocess.run(pytest_command(report, *arguments), cwd=ROOT).returncode == 0)


def run_whole_pytest_suite(reports: Path) -> Counter[str]:
    """Tests of live nodes mostly wait, so the patient ones take the time that they leave."""
    command = ["nice", "-n", "5", *pytest_command(reports / "patient.xml", "-m", "patient", "-p", "no:cacheprovider")]
    with open(reports / "patient.log", "w+", errors="replace") as log:
        with subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log) as patient:
            counts = run_pytest(["-m", "not patient"], reports / "others.xml")
        log.seek(0)
        print(log.read(), end="")
    return counts + count_cases(reports / "patient.xml", patient.returncode == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", metavar="BUILD", help="run the unit tests of this build folder")
    parser.add_argument("--emulator", nargs=1, default=[], help="run the unit tests under this program")
    parser.add_argument("--fuzzers", metavar="BUILD", help="run the fuzzers of this build folder briefly")
    parser.add_argument("--pytest", nargs=argparse.REMAINDER, help="run pytest, with the arguments that follow")
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as reports:
        if arguments.unit:
            counts += run_unit_tests(arguments.unit, Path(reports), arguments.emulator)
        if arguments.fuzzers:
            counts += run_fuzzers(arguments.fuzzers)
        if arguments.pytest:
            counts += run_pytest(arguments.pytest, Path(reports, "pytest.xml"))
        elif arguments.pytest is not None:
            counts += run_whole_pytest_suite(Path(reports))
    print(describe(counts))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
