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
    for folder in ("common/core", "build"):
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


@pytest.mark.parametrize("folder, header", [
    ("switch/api", "common/driver/dpdk/port.hpp"),
    ("rnic_emu/qp", "rnic_emu/transport/transport.hpp"),
    ("rnic_emu/device", "switch/api/shard.hpp"),
    ("apps/scenario", "switch/balance/schemes/themis/themis.hpp"),
])
def test_include_against_the_layers_is_found(project, folder, header):
    for needed in (project.folder / folder, (project.folder / header).parent):
        needed.mkdir(parents=True)
    project.write("common/core/time.hpp", "")
    project.write(header, "")
    project.write(f"{folder}/a.cpp", f'#include "common/core/time.hpp"\n#include "../../{header}"\n')

    found = project.run("env", "PYTHONPATH=scripts", sys.executable, "-c",
                        f"import layers, pathlib; exit(not layers.check([pathlib.Path('{folder}/a.cpp')]))", status=1)

    assert found.stdout == f"{folder}/a.cpp:2: {folder} may not include {header}\n"


@pytest.mark.parametrize("file, text, fault", [
    ("README.md", "[a](PAGES/a.md#the-ack_timeout-1) ![b](PAGES) [c](https://example.org/c.md) `[d](d.md)`", None),
    ("README.md", "One\nand [two](PAGES/b.md)", "2: there is no PAGES/b.md"),
    ("README.md", "| A |\n|---|\n| [a](PAGES/a.md#timeouts) |", "3: PAGES/a.md has no heading #timeouts"),
    ("README.md", "[a](#comment)\n```\n# Comment\n```", "1: README.md has no heading #comment"),
    ("README.md", "[a]\n\n[a]: a.md", "1: there is no a.md"),
    ("README.md", "[a](build/ignored.txt)", "1: there is no build/ignored.txt"),
    ("PAGES/b.md", "[a](a.md) ![b](b.svg)", "1: there is no PAGES/b.svg"),
    ("PAGES/b.md", '<img src="../b.png">', "1: there is no b.png"),
    ("a.toml", "# See PAGES/a.md, and https://example.org/PAGES/b.md.", None),
    ("a.toml", "\n# See PAGES/b.md.", "2: there is no PAGES/b.md"),
    ("a.toml", "# See PAGES/a.md#timeouts.", "1: PAGES/a.md has no heading #timeouts"),
])
def test_broken_links_are_found(project, file, text, fault):
    def spelt(words):  # if this file spelt the folder's name out, the lint would find its broken links too
        return words.replace("PAGES", "docs")
    (project.folder / "docs").mkdir()
    project.write(spelt("PAGES/a.md"), "# The `ack_timeout`?\n\n## The ACK_timeout\n")
    project.write(".gitignore", "/build\n")
    project.write("build/ignored.txt", "")
    project.write(spelt(file), spelt(text))
    project.run("git", "init", "-q")

    lint = project.run(sys.executable, "scripts/lint.py", spelt(file), status=1 if fault else 0)

    assert lint.stdout.splitlines()[0] == (spelt(f"{file}:{fault}") if fault else "links: ok (1 files)")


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
