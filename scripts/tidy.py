"""Runs clang-tidy in parallel, and skips the translation units that passed before and have not changed."""
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sources import ROOT, included_headers

# The compile commands are GCC's, and its warnings are the build's business.
COMMAND = ["clang-tidy-19", "--quiet", r"--header-filter=(common|switch|rnic_emu|apps|tests|examples)/.*\.[ch]pp$",
           "--extra-arg=-Wno-error", "--extra-arg=-Wno-unknown-warning-option",
           "--extra-arg=-Wno-ignored-optimization-argument"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spindrift" / "clang-tidy"
BATCH = 16
# What a line that begins in the first column declares.
DECLARED = re.compile(r"^(?:(?:struct|class|enum class|using) (\w+)(?= *[{:=;]| final)|\w[^(={\n]* (\w+) ?[(={])", re.M)


@dataclass
class Unit:
    source: Path
    options: list[str]
    names: set[str]
    files: set[Path]  # the source and every project header that it reaches

    def fingerprint(self, tool_version: str) -> str:
        settings = {folder / ".clang-tidy" for file in self.files for folder in file.parents}
        digest = hashlib.sha256(f"{tool_version} {COMMAND} {self.options}".encode())
        for file in sorted(self.files | {path for path in settings if (ROOT / path).exists()}):
            digest.update(f"\0{file}\0".encode() + (ROOT / file).read_bytes())
        return digest.hexdigest()


def read_unit(entry: dict[str, str]) -> Unit:
    folder = Path(entry["directory"])
    source = (folder / entry["file"]).resolve().relative_to(ROOT)
    search_path = [folder / flag[2:] for flag in shlex.split(entry["command"]) if flag.startswith("-I")]
    files, unread = {source}, [source]
    while unread:
        headers = {header for _, header in included_headers(unread.pop(), search_path)} - files
        files |= headers
        unread += headers
    words = shlex.split(entry["command"])
    flags = words[next(i for i, word in enumerate(words) if word.startswith("-")):words.index("-MD")]
    options = [word for word in flags if not word.endswith(".p")]
    names = {one or other for one, other in DECLARED.findall((ROOT / source).read_text())} - {"describe", "spindrift"}
    return Unit(source, options, names, files)


def units_covering(files: list[Path]) -> list[Unit]:
    """Each source's own unit, and for each header that those miss, the smallest unit that includes it."""
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    written = [entry for entry in entries if entry["file"].startswith("../")]  # the rest is generated in build/
    units = list({unit.source: unit for unit in map(read_unit, written)}.values())
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        users = [unit for unit in units if file in unit.files]
        if users and not any(file in unit.files for unit in chosen):
            chosen.append(min(users, key=lambda unit: len(unit.files)))
    return chosen


def remember(record: Path) -> None:
    try:
        PASSED.mkdir(parents=True, exist_ok=True)
        record.touch()
    except OSError:
        pass  # without a writable cache the next run is only slower


def batches(units: list[Unit]) -> list[list[Unit]]:
    """Most of the time goes to the headers, so sources with the same flags and no name in common share a run."""
    found: list[list[Unit]] = []
    for unit in sorted(units, key=lambda unit: unit.source):
        for batch in found:
            if len(batch) < BATCH and all(unit.options == other.options and not unit.names & other.names
                                          for other in batch):
                batch.append(unit)
                break
        else:
            found.append([unit])
    return sorted(found, key=len, reverse=True)


def run_tidy(batch: list[Unit]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=ROOT / "build") as joined:
        joined.writelines(f'#include "../{unit.source}"  // NOLINT\n' for unit in batch)
        joined.flush()
        source = joined.name if len(batch) > 1 else f"../{batch[0].source}"
        return subprocess.run([*COMMAND, source, "--", *batch[0].options], cwd=ROOT / "build", capture_output=True,
                              text=True)


def check_batch(batch: list[Unit]) -> list[Unit]:
    """Gives those that pass. If a batch does not compile as one, the sources that it names are tried apart."""
    result = run_tidy(batch)
    if result.returncode == 0:
        return batch
    if len(batch) > 1 and "clang-diagnostic-error" in result.stdout:
        named = [unit for unit in batch if re.search(rf"{re.escape(str(unit.source))}:.* error:", result.stdout)]
        first = named if 0 < len(named) < len(batch) else batch[:len(batch) // 2]
        return check_batch(first) + check_batch([unit for unit in batch if unit not in first])
    print(result.stdout + result.stderr, end="", flush=True)
    blamed = {(ROOT / "build" / name).resolve() for name in re.findall(r"^(.+?):\d+:\d+: error:", result.stdout, re.M)}
    return [unit for unit in batch if blamed and not any(ROOT / file in blamed for file in unit.files)]


def check(files: list[Path]) -> bool:
    units = units_covering(files)
    unbuilt = [file for file in files if not any(file in unit.files for unit in units)]
    for file in unbuilt:
        print(f"{file}: no target in meson.build compiles or includes this file")

    version = subprocess.run([COMMAND[0], "--version"], check=True, capture_output=True, text=True).stdout
    records = {unit.source: PASSED / unit.fingerprint(version.splitlines()[0]) for unit in units}
    changed = [unit for unit in units if not records[unit.source].exists()]
    print(f"clang-tidy: {len(changed)} of {len(units)} translation units have changed since they passed", flush=True)
    passed = 0
    with ThreadPoolExecutor(int(os.environ.get("SPINDRIFT_JOBS") or len(os.sched_getaffinity(0)))) as pool:
        for batch in pool.map(check_batch, batches(changed)):
            passed += len(batch)
            for unit in batch:
                remember(records[unit.source])
    return passed == len(changed) and not unbuilt
