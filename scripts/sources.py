"""The project's source files, and the headers that a C++ file includes."""
import functools
import re
import subprocess
from pathlib import Path
from typing import Iterable

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def project_files(paths: list[str]) -> list[Path]:
    """The files at or under `paths` that git does not ignore, relative to the root. No path means all."""
    listing = subprocess.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths],
                             cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return sorted({Path(name) for name in listing.split("\0") if (ROOT / name).is_file()})


def changed_since(revision: str, files: list[Path]) -> list[Path]:
    """Those of `files` that differ from `revision`. All of them if it is unknown, or the checks have changed."""
    diff = subprocess.run(["git", "diff", "-z", "--name-only", "--no-renames", revision, "--"],
                          cwd=ROOT, capture_output=True, text=True)
    changed = {Path(name) for name in diff.stdout.split("\0")}
    if diff.returncode != 0 or any(file.name == ".clang-tidy" for file in changed):
        return files
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    unchanged = {Path(name) for name in tracked.stdout.split("\0")} - changed
    return [file for file in files if file not in unchanged]


def is_cpp(file: Path) -> bool:
    return file.suffix in (".cpp", ".hpp")


def is_c_or_cpp(file: Path) -> bool:
    return file.suffix == ".c" or is_cpp(file)


def is_shell(file: Path) -> bool:
    with open(ROOT / file, "rb") as source:
        return file.suffix == ".sh" or source.readline().rstrip() in (b"#!/bin/bash", b"#!/bin/sh")


@functools.cache
def include_lines(file: Path) -> list[tuple[int, str]]:
    lines = enumerate((ROOT / file).read_text(errors="replace").splitlines(), start=1)
    return [(number, match[1]) for number, line in lines if (match := INCLUDE.match(line))]


def included_headers(file: Path, search_path: Iterable[Path]) -> list[tuple[int, Path]]:
    """The line and path of each project header that `file` includes directly."""
    folders = [file.parent, *search_path]
    headers = []
    for number, name in include_lines(file):
        candidates = ((ROOT / folder / name).resolve() for folder in folders)
        header = next((path for path in candidates if path.is_file()), None)
        if header and header.is_relative_to(ROOT):
            headers.append((number, header.relative_to(ROOT)))
    return headers
