"""Runs every static check on the whole project, or on some paths."""
import argparse
import subprocess
import sys
from pathlib import Path
from typing import Callable

import layers
import links
import tidy
from sources import ROOT, changed_since, is_c_or_cpp, is_cpp, is_shell, project_files

Check = Callable[[list[Path]], bool]


def tool(*command: str) -> Check:
    return lambda files: subprocess.run([*command, *map(str, files)], cwd=ROOT).returncode == 0


def is_python(file: Path) -> bool:
    return file.suffix == ".py"


def is_typed_python(file: Path) -> bool:
    return is_python(file) and not file.name.startswith("test_") and file.name != "conftest.py"


CHECKS: list[tuple[str, Callable[[Path], bool], Check]] = [
    ("clang-format", is_c_or_cpp, tool("clang-format-19", "--dry-run", "--Werror")),
    ("layers", is_cpp, layers.check),
    ("links", links.may_have_links, links.check),
    ("shellcheck", is_shell, tool("shellcheck", "--external-sources")),
    ("flake8", is_python, tool(sys.executable, "-m", "flake8")),
    ("mypy", is_typed_python, tool(sys.executable, "-m", "mypy", "--no-error-summary")),
    ("clang-tidy", is_cpp, tidy.check),
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders, relative to the project's root")
    parser.add_argument("--reformat", action="store_true", help="rewrite the C++ files with clang-format instead")
    parser.add_argument("--since", metavar="COMMIT", help="give clang-tidy only the files that differ from this commit")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not (ROOT / path).exists():
            parser.error(f"there is no {path} in the project")
    files = project_files(arguments.paths)

    if arguments.reformat:
        sources = list(filter(is_c_or_cpp, files))
        return 0 if not sources or tool("clang-format-19", "-i")(sources) else 1

    results = []
    for name, applies_to, check in CHECKS:
        subjects = list(filter(applies_to, files))
        if check is tidy.check and arguments.since:
            subjects = changed_since(arguments.since, subjects)
        if subjects:
            results.append(check(subjects))
            print(f"{name}: {'ok' if results[-1] else 'FAILED'} ({len(subjects)} files)", flush=True)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
