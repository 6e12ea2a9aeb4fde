"""The checks behind ./dev can fail."""
import shutil
import sys

import pytest

from harness import ROOT

PASSING = '<testcase name="a"/><testcase name="b"/><testcase name="c"><skipped/></testcase>'


@pytest.fixture
def project(lab):
    """A small project in the lab's folder, with a copy of the scripts."""
    shutil.copytree(ROOT / "scripts", lab.folder / "scripts")
    for folder in ("common/core", "common/dpdk", "switch", "build"):
        (lab.folder / folder).mkdir(parents=True)
    return lab


@pytest.mark.parametrize("cases, ending, verdict", [
    (PASSING, "exit 0", "2 passed, 0 failed, 1 skipped"),
    (PASSING, "exit 23", "2 passed, 1 failed, 1 skipped"),
    ('<testcase name="a"><failure/></testcase><testcase name="b"/>', "exit 1", "1 passed, 1 failed"),
    ("<", "kill -KILL $$", "0 passed, 1 failed"),
    ("", "exit 0", "0 passed, 1 failed"),
], ids=["passes", "leaks at exit", "fails", "crashes", "is empty"])
def test_unit_test_program_is_counted(project, cases, ending, verdict):
    project.write("suite.sh", f"#!/bin/sh\necho '<r>{cases}</r>' >\"${{2#*xml:}}\"\n{ending}\n").chmod(0o755)
    project.write("meson.build", "project('small')\ntest('suite', find_program('suite.sh'))\n")
    project.run("meson", "setup", "build")

    runner = project.run(sys.executable, "scripts/run_tests.py", "--unit", "build", status=int(" 1 failed" in verdict))

    assert runner.stdout.splitlines()[-1] == verdict


def test_include_against_the_layers_is_found(project):
    project.write("common/core/time.hpp", "")
    project.write("common/dpdk/port.hpp", "")
    project.write("switch/a.cpp", '#include "common/core/time.hpp"\n#include "../common/dpdk/port.hpp"\n')

    found = project.run("env", "PYTHONPATH=scripts", sys.executable, "-c",
                        "import layers, pathlib; exit(not layers.check([pathlib.Path('switch/a.cpp')]))", status=1)

    assert found.stdout == "switch/a.cpp:2: switch may not include common/dpdk/port.hpp\n"


@pytest.mark.parametrize("revision, expected",
                         [("HEAD", "edited.cpp new.cpp"), ("0" * 40, "edited.cpp new.cpp old.cpp")])
def test_only_changed_files_are_new_code_unless_the_commit_is_unknown(project, revision, expected):
    for name in ("old.cpp", "edited.cpp"):
        project.write(name, "")
    project.run("git", "init", "-q")
    project.run("git", "add", "old.cpp", "edited.cpp")
    project.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "Start")
    for name in ("new.cpp", "edited.cpp"):
        project.write(name, "int x;")

    found = project.run("env", "PYTHONPATH=scripts", sys.executable, "-c",
                        f"from sources import *; print(*changed_since('{revision}', project_files(['*.cpp'])))")

    assert found.stdout.strip() == expected
