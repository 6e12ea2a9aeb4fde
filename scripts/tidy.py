"""Runs clang-tidy in parallel, and skips the translation units that passed before and have not changed."""
import hashlib
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sources import ROOT, included_headers

# The compile commands are GCC's, and its warnings are the build's business.
COMMAND = ["clang-tidy-19", "-p", "build", "--quiet", "--extra-arg=-Wno-error",
           "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-ignored-optimization-argument"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spindrift" / "clang-tidy"


@dataclass
class Unit:
    source: Path
    flags: str
    files: set[Path]  # the source and every project header that it reaches

    def fingerprint(self, tool_version: str) -> str:
        settings = {folder / ".clang-tidy" for file in self.files for folder in file.parents}
        digest = hashlib.sha256(f"{tool_version} {COMMAND} {self.flags}".encode())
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
    return Unit(source, entry["command"].replace(str(ROOT), "."), files)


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


def check_unit(unit: Unit, record: Path) -> bool:
    result = subprocess.run([*COMMAND, str(unit.source)], cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    try:
        PASSED.mkdir(parents=True, exist_ok=True)
        record.touch()
    except OSError:
        pass  # without a writable cache the next run is only slower
    return True


def check(files: list[Path]) -> bool:
    units = units_covering(files)
    unbuilt = [file for file in files if not any(file in unit.files for unit in units)]
    for file in unbuilt:
        print(f"{file}: no target in meson.build compiles or includes this file")

    version = subprocess.run([COMMAND[0], "--version"], check=True, capture_output=True, text=True).stdout
    records = [(unit, PASSED / unit.fingerprint(version.splitlines()[0])) for unit in units]
    changed = [(unit, record) for unit, record in records if not record.exists()]
    print(f"clang-tidy: {len(changed)} of {len(units)} translation units have changed since they passed", flush=True)
    with ThreadPoolExecutor(int(os.environ.get("SPINDRIFT_JOBS") or len(os.sched_getaffinity(0)))) as pool:
        results = list(pool.map(lambda job: check_unit(*job), changed))
    return all(results) and not unbuilt
